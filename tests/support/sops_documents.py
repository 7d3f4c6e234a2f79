"""Seeded plain documents in each format, full of the values that trip encoders up."""

import json

STRINGS = [
    *("", " ", "plain", "two words", " lead", "trail ", "yes", "No", "y", "~", "null", "true", "0777", "1e3", "1_000"),
    *("12:30:45", "2001-01-01", "0x1F", ".5", "-", "- a", "a: b", "a:b", "a #b", "a#b", "#a", "?", "? a", "@a", "`a`"),
    *("it's", 'say "hi"', "back\\slash", "{a}", "[a]", "a, b", "*a", "&a", "!a", "|", ">", "%a", "---", "=", "a=b;c"),
    *("<b>&", "tab\there", "é ü 日本語", "smile 😀", "bell\a", "nul\0", "del\x7f", "nbsp\xa0", "cr\rlf\r\n", "${VAR}"),
    *("one\ntwo", "one\ntwo\n", "one\n\ntwo\n\n", "one \ntwo", "one\n  two\n", "one\ntwo ", "a\n\tb\n", "a\n# b\n"),
    "a long line " * 20 + "ends",
]
NUMBERS = [0, 1, -7, 8080, 2**31, 2**53, 1.5, -0.25, 1e-7, 123456.5, 1234567.5, 1e22, 3.0]
KEYS = [
    "a",
    "b",
    "data",
    "name",
    "token",
    "note_unencrypted",
    "pin_secret",
    "y",
    "1",
    "a b",
    "a.b/c",
    "ключ",
    "k" * 130,
]


def value(rng, depth):
    roll = rng.random()
    if depth and roll < 0.25:
        return mapping(rng, depth - 1, least=0)
    if depth and roll < 0.45:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice(rng.choice([STRINGS, STRINGS, STRINGS, NUMBERS, [True, False, None]]))


def mapping(rng, depth, least=4):
    return {key: value(rng, depth) for key in rng.sample(KEYS, rng.randint(least, least + 4))}


def json_text(rng):
    return json.dumps(mapping(rng, 3))


def yaml_text(rng):
    return "---\n".join("".join(_yaml_lines(rng, mapping(rng, 3), "")) for _ in range(rng.randint(1, 3)))


def _comment(rng):
    return "#" + rng.choice([" a note", "tight", " key: value", "# twice", " é", " sops:enc", " sops:plain"])


def _yaml_lines(rng, node, margin):
    leads = [f"{_scalar(key)}:" for key in node] if isinstance(node, dict) else ["-"] * len(node)
    for lead, child in zip(leads, node.values() if isinstance(node, dict) else node, strict=True):
        if rng.random() < 0.2:
            yield f"{margin}{_comment(rng)}\n"
        if child and isinstance(child, dict | list):
            yield f"{margin}{lead}\n"
            yield from _yaml_lines(rng, child, margin + "  ")
        else:
            text = rng.choice(["2001-01-01", "2020-02-03T04:05:06.7+01:00"]) if rng.random() < 0.03 else _scalar(child)
            beside = f" {_comment(rng)}" if rng.random() < 0.1 and not isinstance(child, dict | list) else ""
            yield f"{margin}{lead} {text}{beside}\n"
    if rng.random() < 0.1:
        yield f"{margin}{_comment(rng)}\n"


def _scalar(node):
    return json.dumps(node, ensure_ascii=False).replace("\x7f", "\\x7f")


def dotenv_text(rng):
    lines = [f"{key}={rng.choice(STRINGS)}".replace("\n", "\\n") for key in rng.choices(KEYS, k=12)]
    lines += [_comment(rng), "", _comment(rng)]
    rng.shuffle(lines)
    return "\n".join(lines) + "\n"


def ini_text(rng):
    values = [text for text in STRINGS if text.isprintable()] + ['"""one\ntwo"""', "`a # b`", '" padded "', "'q'"]
    lines = []
    for section in ["", *rng.choices(["main", "a b", "data", "x_unencrypted"], k=3)]:
        if section:
            lines += [rng.choice(["", "; about", "# one\n# two"]), f"[{section}]"]
        for key in rng.sample([*KEYS, "`a=b`"], rng.randrange(6)):
            lines += [rng.choice(["", "", "; note", "#tight"]), f"{key} {rng.choice('=:')} {rng.choice(values)}"]
    return "\n".join(lines) + "\n"


def binary_data(rng):
    return rng.randbytes(rng.randrange(1, 3000))


GENERATORS = {"yaml": yaml_text, "json": json_text, "dotenv": dotenv_text, "ini": ini_text, "binary": binary_data}
