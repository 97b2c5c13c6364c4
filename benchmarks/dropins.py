"""The drop-in interfaces beside the programs that they stand in for, on CoNLL-2000."""

import re

from harness import HERE, PEERS, duration, heading, ours, ratio, row, run

JOB = HERE / "estimator_job.py"


def _objective(log):
    return f"{float(re.findall(r'obj=([0-9.]+)', log)[-1]):,.1f}"


def crfpp(data, _patience):
    heading("CRF++'s commands", "Command", "fewlabel", "CRF++", "Lead")
    files = (data.template("conll2000"), data.file("conll2000"))
    model = data.scratch / "crfpp.model"
    mine = ours(*files, model, program="crf_learn")
    peer = run(PEERS / "crf_learn", *files, data.scratch / "peer")
    times = (f"{each}, objective {_objective(each.output)}" for each in (mine, peer))
    row("`crf_learn`", *times, ratio(peer, mine))
    rows = data.repeated("conll2000", 1_000_000)
    for flags in ([], ["-v2"], ["-n", "10"]):
        mine = ours(*flags, "-m", model, rows, program="crf_test", discard=True)
        peer = run(PEERS / "crf_test", *flags, "-m", model, rows, discard=True)
        row(f"`{' '.join(['crf_test', *flags])}`, 1M tokens", mine, peer, ratio(peer, mine))


def estimator(data, _patience):
    heading("sklearn-crfsuite's interface", "Call", "fewlabel", "sklearn-crfsuite", "Lead")
    file, model = data.file("conll2000"), data.scratch / "model.crfsuite"
    for c1, c2 in ((0.1, 0.1), (0, 1)):
        mine = ours(JOB, "fewlabel", file, "fit", c1, c2, model, program="python", repeats=1)
        peer = run(PEERS / "python", JOB, "sklearn_crfsuite", file, "fit", c1, c2, model)
        loss = mine.report["losses"][-1][0]
        # The peer is not charged for the iterations after it has reached our loss.
        spare = sum([time for reached, time in peer.report["losses"] if reached <= loss][1:])
        seconds = mine.report["fit"], peer.report["fit"] - spare
        losses = loss, max(loss, peer.report["losses"][-1][0])
        cells = (
            f"{duration(s)}, loss {each:,.1f}" for s, each in zip(seconds, losses, strict=True)
        )
        peer.finished = losses[1] <= loss * 1.00001
        lead = f"{'' if peer.finished else 'over '}{seconds[1] / seconds[0]:.1f}x"
        row(f"`fit`, c1={c1}, c2={c2}", *cells, lead)
        peer.seconds -= spare
        row("The whole program around it", mine, peer, ratio(peer, mine))
    mine = ours(JOB, "fewlabel", file, "use", model, program="python", repeats=1).report
    peer = run(PEERS / "python", JOB, "sklearn_crfsuite", file, "use", model).report
    for call, seconds in mine.items():
        row(call, duration(seconds), duration(peer[call]), f"{peer[call] / seconds:.1f}x")
