"""Users' names as LaTeX that prints them as they are, and that compiles with no package."""

# ruff: noqa: RUF001  (characters that look like others are the subject here)

import re
import unicodedata

from rodeo_env.utils import printable

# XeLaTeX and LuaLaTeX read any character. pdfLaTeX stops at one that it has no definition for, so it prints the code.
DEFINITIONS = (
    r"\def\rodeochar#1#2{\ifdefined\Umathchar#1\else\ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}%",
    r"\def\rodeolatin#1{{\ifdefined\Umathchar\else\fontencoding{T1}\selectfont\fi#1}}%",
)
TEXT = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": r"\textendash{}",
}
SYMBOLS = r"""
    −- ′' ″'' ≈\approx ∞\infty ≤\leq ≥\geq ≠\neq ≡\equiv ∼\sim ≃\simeq ∝\propto ≪\ll ≫\gg ±\pm ∓\mp ×\times ÷\div
    ·\cdot ⋅\cdot ∗\ast ⋆\star ∘\circ ⊕\oplus ⊗\otimes ∇\nabla ∂\partial ∆\Delta √\surd ∑\Sigma ∏\Pi ∫\smallint ∈\in
    ∉\notin ⊂\subset ⊆\subseteq ∪\cup ∩\cap ∅\emptyset ∀\forall ∃\exists ∧\wedge ∨\vee ⊤\top ⊥\bot ←\leftarrow
    →\rightarrow ↑\uparrow ↓\downarrow ↔\leftrightarrow ⇒\Rightarrow ⇔\Leftrightarrow ℓ\ell ε\varepsilon ϵ\epsilon
    φ\varphi ϕ\phi ϑ\vartheta ϖ\varpi ϱ\varrho ς\varsigma
"""
MATH = {entry[0]: entry[1:] for entry in SYMBOLS.split()}
# TeX has no command for a Greek letter that looks like a Latin one.
LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
# For each combining mark, its command over a letter, and over anything else.
ACCENTS = {
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030b": ("H", None),
    "\u030c": ("v", "check"),
    "\u0323": ("d", None),
    "\u0326": ("textcommabelow", None),
    "\u0327": ("c", None),
    "\u0331": ("b", None),
}
RAISED = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
WITH_MARKS = re.compile(r".[\u0300-\u036f]*")
LONGEST_WORD = 12  # letters; a longer one may not fit a column
PART_OF_WORD = re.compile(r"(?:[^_/=-][\u0300-\u036f]*){1,8}[_/=-]?|.")


def escaped(text: str) -> str:
    """Spell a text for a document that has `DEFINITIONS`. Its long words may be broken over lines."""
    words = unicodedata.normalize("NFC", printable(text)).split(" ")
    spelled = " ".join(map(_word, words))
    return re.sub(r"([-,])(?=\1)", r"\1{}", spelled)  # or TeX would join the pair into a dash or a quotation mark


def _word(word: str) -> str:
    if len(word) <= LONGEST_WORD:
        return _spelled(word)
    *parts, last = PART_OF_WORD.findall(word)
    breaks = [r"\allowbreak{}" if part[-1] in "_/=-" else r"\penalty9000{}" for part in parts]
    return "".join(_spelled(part) + after for part, after in zip(parts, breaks, strict=True)) + _spelled(last)


def _spelled(text: str) -> str:
    return "".join(map(_character, WITH_MARKS.findall(text)))


def _character(character: str) -> str:
    """Spell one character with its combining marks, by the first rule that knows it."""
    if character in MATH:
        return f"${MATH[character]}$"
    if character in TEXT or character.isascii():
        return TEXT.get(character, character)
    if character in LIKE_LATIN:
        return LIKE_LATIN[character]
    if "Α" <= character <= "ω" and len(character) == 1 and not unicodedata.decomposition(character):
        return _greek(character)
    if accented := _accented(character):
        return accented
    if len(character) > 1:
        return "".join(map(_character, character))
    form = unicodedata.decomposition(character).partition(" ")[0]
    plain = unicodedata.normalize("NFKC", character)
    if form in RAISED:
        return rf"\{RAISED[form]}{{{_spelled(plain)}}}"
    if character.isalpha() and plain != character:  # a ligature, or a variant such as ϰ
        return _spelled(plain)
    guarded = rf"\rodeochar{{{character}}}{{{ord(character):04X}}}"
    # LaTeX's default encoding lacks some of the Latin letters and quotation marks that it has definitions for.
    needs_t1 = re.search("^LATIN|QUOTATION|OGONEK", unicodedata.name(character, ""))
    return rf"\rodeolatin{{{guarded}}}" if needs_t1 else guarded


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.capitalize() if letter.isupper() else name.lower()}$"


def _accented(character: str) -> str | None:
    """Build a letter from its base and its accents. Return None where TeX lacks one of them."""
    base, *marks = list(unicodedata.normalize("NFD", character))
    if not marks or not base.isalpha() or not all(mark in ACCENTS for mark in marks):
        return None
    spelled = _character(base)
    is_plain_letter = spelled.isalpha()
    for mark in marks:
        in_text, in_math = ACCENTS[mark]
        is_above = unicodedata.combining(mark) == 230
        if is_above and spelled in ("i", "j"):
            spelled = f"\\{spelled}"  # without its dot
        if is_plain_letter or not in_math:
            spelled = rf"\{in_text}{{{spelled}}}"
        else:
            spelled = rf"$\{in_math}{{\mbox{{{spelled}}}}}$"
        is_plain_letter = False
    return spelled
