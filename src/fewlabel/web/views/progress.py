"""The summary of a project that the page polls for: its counts, types and learning curve."""

from collections import Counter

import numpy as np

from fewlabel.formats.annotations.project import Project
from fewlabel.project.curve import MIN_CHECKS, Curve
from fewlabel.project.exporting import export_names
from fewlabel.project.session import Session
from fewlabel.project.store import LastImport
from fewlabel.text.judgements import IMPORT, SKIP
from fewlabel.web.views import View


def _import_view(project: Project, last: LastImport) -> View:
    documents = project.documents[last.first :]
    names = last.files or [str(each.id) for each in documents]
    return {
        "key": last.key,
        "name": ", ".join(names[:3]) + (", …" if len(names) > 3 else ""),
        "documents": len(documents),
        "answers": len(last.answers),
    }


def curve_view(curve: Curve) -> View:
    return {"points": curve.points, "size": curve.size, "least": MIN_CHECKS, "test": curve.has_test}


def progress_view(session: Session) -> View:
    project, learner, last = session.project, session.learner, session.store.last_import
    kinds = Counter(answer.kind for answer in project.answers.values())
    counts, tokens, labelled = dict.fromkeys(project.types, 0), 0, 0
    if learner:
        label_ids, unknown = learner.loop.label_ids, learner.loop.unknown
        numbers = learner.loop.pool.model.label_numbers
        uses = np.bincount(label_ids[label_ids < unknown], minlength=unknown)
        prefix = "" if project.has_classes else "B-"
        counts |= {
            name: int(uses[numbers[prefix + name]]) for name in counts if prefix + name in numbers
        }
        tokens, labelled = len(label_ids), int(uses.sum())
    return {
        "project": session.store.identity,
        "name": session.store.folder.resolve().name,
        "classes": project.has_classes,
        "types": [{"name": name, "count": count} for name, count in counts.items()],
        "answers": kinds.total() - kinds[SKIP] - kinds[IMPORT],
        "imported": kinds[IMPORT],
        "documents": len(project.documents),
        "tokens": tokens,
        "labelled": labelled,
        "learning": session.retrainer.is_behind,
        "failure": session.retrainer.failure,
        "can_undo_import": last is not None,
        "last_import": last and _import_view(project, last),
        "can_check": bool(learner and len(learner.checks)),
        "exports": export_names(project),
    }
