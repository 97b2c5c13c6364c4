"""Recognising the names in a header of token columns, in English, Vietnamese and Chinese."""

import re
from enum import Enum, auto

from fewlabel.formats.headers import bare_name


class Role(Enum):
    """What a column is for, judging by its name alone."""

    TOKEN = auto()
    TEXT = auto()  # The token, unless another column has the role TOKEN.
    GOLD = auto()
    LABEL = auto()
    GRAMMAR = auto()  # A part of speech or chunk: a feature, or the label if there is no other.
    FEATURE = auto()
    PREDICTED = auto()
    SEQUENCE = auto()  # Names the sentence or document that a token is in.
    NUMBER = auto()  # Numbers the tokens or the sentences; only the values tell which.
    REMARK = auto()
    UNKNOWN = auto()


_ID = "(?:ids?|idx|index|no|nr|num|number)"
_TAG = "(?:labels?|tags?)"
_SPANS = "(?:ner?|(?:named)?entity|entities|bio|iob2?|bioes|bilou)"
# These patterns are matched against `bare_name`, which has no spaces or punctuation.
_NAMES = {
    Role.TOKEN: "(?:tokens?|words?)(?:text|form)?|tok|form|surface|char(?:acter)?s?|syllables?"
    "|từ(?:ngữ|vựng)?|tu|âmtiết|tiếng|chữ|k[ýí]tự|[单單]?[词詞字]|[词詞][语語]|字符|[汉漢]字|分[词詞]",
    Role.TEXT: "text|term|vănbản|nộidung|文本|文字|[内內]容",
    Role.GOLD: f"(?:gold|true|truth|actual|correct|expected|reference){_SPANS}?{_TAG}?"
    f"|(?:y|{_TAG}|{_SPANS})(?:true|gold)|groundtruth|nhãn(?:đúng|chuẩn)|(?:真实|正确)标签",
    Role.LABEL: rf"(?:{_SPANS}?{_TAG}|{_SPANS}(?:type)?|class|category|annotation|target)\d?"
    "|nhãn(?:ner|thựcthể)?|nhan|thẻ|(?:loại)?thựcthể|loại"
    "|(?:实体|實體|ner|bio)?(?:[标標][签籤簽注註记記]|[类類][别別型])|实体|實體",
    Role.GRAMMAR: f"(?:[ux]?pos|chunk){_TAG}?|partofspeech|(?:nhãn)?từloại|[词詞]性",
    Role.FEATURE: r"lemma|stem|shape|feat(?:ure)?s?\d*",
    Role.PREDICTED: f"(?:y|{_TAG}|{_SPANS})?(?:pred(?:icted|ictions?|s)?|guess(?:ed)?)"
    f"{_SPANS}?{_TAG}?|(?:nhãn)?dựđoán|(?:预测|預測)(?:标签|標籤)?",
    Role.SEQUENCE: f"(?:sent(?:ence)?|seq(?:uence)?|doc(?:ument)?|paragraph|file(?:name)?){_ID}?"
    "|sid|(?:số|mã|stt|id)?câu(?:số)?|句子?(?:id|[编編序]?[号號])?|文[档檔](?:id|[编編][号號])",
    Role.NUMBER: rf"(?:token|word|row|line)?{_ID}|position|unnamed\d+||stt|tt|số(?:thứtự)?|mã"
    "|[序编編行][号號]",
    Role.REMARK: "(?:remark|comment|note)s?|annotator|reviewer|checked|status|source|confidence"
    "|score|start|end|offset|ghichú|ghichu|chúthích|nhậnxét|[备備][注註]|[说說]明|注[释釋]",
}
_ROLES = "|".join(f"(?P<{role.name}>{names})" for role, names in _NAMES.items())


def role_of(name: str) -> Role:
    bare = bare_name(name)
    if not bare and name not in ("", "#"):  # Those two head a column of row numbers.
        return Role.UNKNOWN
    match = re.fullmatch(_ROLES, bare)
    return Role[match.lastgroup] if match and match.lastgroup else Role.UNKNOWN
