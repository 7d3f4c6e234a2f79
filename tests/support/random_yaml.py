"""Random YAML text: awkward scalars in every style, and documents with a few characters changed."""

import json
from textwrap import indent

WORDS = (
    *("a", "word", "several plain words", "x" * 37, "é", "日本", "😀", "\u00a0", "\u2028", " ", " ", "  ", "\n", "\n"),
    *(
        "\t",
        ":",
        ": ",
        " #",
        "#",
        "-",
        "- ",
        "?",
        "'",
        '"',
        "\\",
        "[",
        "}",
        ",",
        "&",
        "*",
        "!",
        "|",
        ">",
        "%",
        "@",
        "`",
    ),
    *("---", "...", "=", "<<", "~", "null", "yes", "N", "0", "1", "10", "007", ".", "_", "\x1b", "\r", "${X}"),
)
NUMBER_PARTS = ("0", "1", "7", "9", "12", "00", "_", ".", "e", "E", "+", "-", "0x", "0o", "0b", "F", ":", "9" * 10)
TIMES = (
    *("2024-01-02", "2024-1-2", "2024-02-30", "2024-01-02T03:04:05Z", "2024-01-02t3:4:5.120+01:00", "0000-01-01"),
    *("2024-01-02 03:04:05", "2024-01-02T03:04:05", "2024-01-02 03:04:05Z", "2024-01-02T03:04:05,5-00:00"),
)
TAGGED = ("!!str 1", "!!int '2'", "!!float 3", "!!binary aGk=", "!!null ''", "!custom 4", "! 5", "!!bool true", "!!str")

HEADER = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: {}\nspec:\n"
STRUCTURED = """\
  base: &base {a: 1, b: [x, 'y', "z"], c: }  # note
  more:
    <<: *base
    a: &n 2
    d: *n
  list:
  - - 1
    - ? k
      : v
  - url: http://h:80/p?q=1
    text: >-
      one
      two

       three
    code: |+
      line

  "quoted": "a\\tb
    c\\ "
"""


def text(random):
    return "".join(random.choices(WORDS, k=random.choice((1, 2, 3, 6, 30))))


def scalar(random):
    """A valid scalar, for a place whose parent has no indentation."""
    kind = random.randrange(6)
    if kind == 0:
        number = "".join(random.choices(NUMBER_PARTS, k=random.randint(1, 5))).rstrip(":")
        return number if number != "-" else "0"
    if kind == 1:
        return random.choice(TIMES + TAGGED)
    if kind == 2:
        lines = random.choices(("word", "two words", "", "  deep", "a\tb", "end ", "x" * 50 + " y" * 30), k=4)
        return random.choice("|>") + "2" + random.choice(("", "+", "-")) + "".join(f"\n  {line}" for line in lines)
    return _quoted(text(random))


def scalars_document(random, name):
    long_keys = [text(random) + str(number) for number in range(3)]
    body = "".join(f"? {_quoted(key)}\n: {random.choice(('1', '[a]', '{a: b}'))}\n" for key in long_keys)
    # Where digits come before letters, Go's order of keys is not a total one, and its output varies.
    names = ("".join(random.choices("aB_-.", k=2) + random.choices("019", k=random.randint(0, 3))) for _ in range(6))
    body += "".join(f"'k{name}': {scalar(random)}\n" for name in dict.fromkeys(names))
    body += "list:\n" + "".join(f"- {scalar(random)}\n" for _ in range(6))
    return HEADER.format(name) + indent(body, "  ", lambda line: True)


def _quoted(value):
    return json.dumps(value, ensure_ascii=False).replace("\u2028", "\\L")


def mutated(random, source):
    for _ in range(random.randint(1, 2)):
        at = random.randrange(len(source))
        source = source[:at] + random.choice(("", *WORDS)) + source[at + random.randint(0, 2) :]
    return source
