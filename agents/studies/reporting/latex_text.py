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
# The characters that need a command in text.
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
# Each entry is a character, followed by its spelling in math mode.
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
# The command for each of these tags of a Unicode decomposition.
SCRIPT_COMMANDS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
ABOVE = 230  # the Unicode combining class of a mark that stands above its letter
CHARACTER_WITH_MARKS = re.compile(r".[\u0300-\u036f]*")
LONGEST_WORD = 12  # letters; a longer one may not fit a column
# A long word may be broken after a separator, and otherwise after every eight letters.
PART_OF_WORD = re.compile(r"(?:[^_/=-][\u0300-\u036f]*){1,8}[_/=-]?|.")


def escaped(text: str) -> str:
    """Return a text as LaTeX, for a document that has `DEFINITIONS`. Its long words may be broken over lines."""
    words = unicodedata.normalize("NFC", printable(text)).split(" ")
    spelled = " ".join(_spell_word(word) for word in words)
    return re.sub(r"([-,])(?=\1)", r"\1{}", spelled)  # or TeX would join the pair into a dash or a quotation mark


def _spell_word(word: str) -> str:
    """Spell a word in LaTeX. A long one gets places to break, of which those after a separator are preferred."""
    if len(word) <= LONGEST_WORD:
        return _spell(word)
    *parts, last_part = PART_OF_WORD.findall(word)
    spelled = ""
    for part in parts:
        line_break = r"\allowbreak{}" if part[-1] in "_/=-" else r"\penalty9000{}"
        spelled += _spell(part) + line_break
    return spelled + _spell(last_part)


def _spell(text: str) -> str:
    return "".join(_spell_character(character) for character in CHARACTER_WITH_MARKS.findall(text))


def _spell_character(character: str) -> str:
    """Spell one character with its combining marks, by the first rule that knows it."""
    if character in MATH:
        return f"${MATH[character]}$"
    if character in TEXT or character.isascii():
        return TEXT.get(character, character)
    if character in LIKE_LATIN:
        return LIKE_LATIN[character]
    if "Α" <= character <= "ω" and len(character) == 1 and not unicodedata.decomposition(character):
        return _spell_greek(character)
    accented = _spell_accented(character)
    if accented:
        return accented
    if len(character) > 1:
        return "".join(_spell_character(code_point) for code_point in character)
    tag = unicodedata.decomposition(character).partition(" ")[0]
    plain = unicodedata.normalize("NFKC", character)
    if tag in SCRIPT_COMMANDS:
        return rf"\{SCRIPT_COMMANDS[tag]}{{{_spell(plain)}}}"
    if character.isalpha() and plain != character:  # a ligature, or a variant such as ϰ
        return _spell(plain)
    guarded = rf"\rodeochar{{{character}}}{{{ord(character):04X}}}"
    # LaTeX's default encoding lacks some of the Latin letters and quotation marks that it has definitions for.
    needs_t1 = re.search("^LATIN|QUOTATION|OGONEK", unicodedata.name(character, ""))
    return rf"\rodeolatin{{{guarded}}}" if needs_t1 else guarded


def _spell_greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    command = name.capitalize() if letter.isupper() else name.lower()
    return f"$\\{command}$"


def _spell_accented(character: str) -> str | None:
    """Build a letter from its base and its accents. Return None if it has no accent, or TeX lacks one."""
    base, *marks = list(unicodedata.normalize("NFD", character))
    if not marks or not base.isalpha() or not all(mark in ACCENTS for mark in marks):
        return None
    spelled = _spell_character(base)
    is_plain_letter = spelled.isalpha()
    for mark in marks:
        text_command, math_command = ACCENTS[mark]
        is_above = unicodedata.combining(mark) == ABOVE
        if is_above and spelled in ("i", "j"):
            spelled = f"\\{spelled}"  # without its dot
        if is_plain_letter or not math_command:
            spelled = rf"\{text_command}{{{spelled}}}"
        else:
            spelled = rf"$\{math_command}{{\mbox{{{spelled}}}}}$"
        is_plain_letter = False
    return spelled
