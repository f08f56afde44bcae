"""Says what Hugging Face's tokenizers library does, for the tests of package tokenizer and for `make interop`.

reference.py characters FILE          writes the library's classes of characters, as characters.json
reference.py tiny DIR [NAME...]       makes the tiny tokenizers of this folder, or the named ones, and cases.json
reference.py splits FILE              writes how patterns that need Oniguruma split some texts, as splits.json
reference.py encode TEXTS FILE...     prints each tokenizer's results for a JSON list of texts, like cases.json
"""

import json
import random
import struct
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as nz
from tokenizers import pre_tokenizers as pt

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# The other planes hold nothing, or only private characters, so their ends stand for all of them.
PROBED = [c for c in [*range(0x34000), *range(0xE0000, 0xE1000)] if not 0xD800 <= c < 0xE000]
PROBED += [0x34000, 0xE1000, 0xF0000, 0xFFFFE, 0x100000, 0x10FFFE]
PROBED.sort()


def edges(test: Callable[[str], bool]) -> list[int]:
    """Returns the starts and ends of the ranges that pass."""
    found: list[int] = []
    for code in PROBED:
        if test(chr(code)) != (len(found) % 2 == 1):
            found.append(code)
    return found + [0x110000] * (len(found) % 2)


def matches(pattern: str) -> Callable[[str], bool]:
    split = pt.Split(Regex(pattern), "removed")
    return lambda c: not split.pre_tokenize_str(c)


def substitutes() -> list[list[int]]:
    """Lists the ranges of characters that Go lacks, each with a near one of its category and size that Go has."""
    assert unicodedata.unidata_version == "15.0.0", "this needs Python 3.12, whose Unicode is Go's"
    unassigned, han = matches(r"\p{Cn}"), matches(r"\p{Han}")
    older = {code: name for code in PROBED if (name := unicodedata.category(chr(code))) != "Cn"}
    tests = {name: matches(rf"\p{{{name}}}") for name in set(older.values())}

    def kind(code: int) -> tuple[str, bool, int]:
        c = chr(code)
        return next(name for name, test in tests.items() if test(c)), han(c), len(c.encode())

    found: list[list[int]] = []
    for code in PROBED:
        if code in older or unassigned(chr(code)):
            continue
        wanted = kind(code)
        if found and found[-1][1] == code and kind(found[-1][2]) == wanted:
            found[-1][1] += 1
            continue
        by_distance = sorted((abs(other - code), other) for other, name in older.items() if name == wanted[0])
        found.append([code, code + 1, next(other for _, other in by_distance if kind(other) == wanted)])
    return found


def characters(out: Path) -> None:
    def bert(**on: bool) -> Any:
        off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
        return nz.BertNormalizer(**off | on).normalize_str

    words = Tokenizer(models.BPE({"x": 0}, []))
    words.add_tokens([AddedToken("<t>", single_word=True)])
    digits, split, nfd, nfkd = pt.Digits(True), pt.BertPreTokenizer(), nz.NFD(), nz.NFKD()
    clean, chinese, strip = bert(clean_text=True), bert(handle_chinese_chars=True), bert(strip_accents=True)
    nfc = nz.NFC().normalize_str
    decomposed = "".join(text for c in PROBED if (text := nfd.normalize_str(chr(c))) != chr(c))
    composing = set(decomposed)

    def inert(c: str) -> bool:
        """No normal form changes the character, moves it past a mark, or joins it to another."""
        around = f"\u0345{c}\u0334"
        return c not in composing and nfkd.normalize_str(around) == around and nfc(c) == c

    classes = [
        matches(r"\p{L}"),
        matches(r"\p{N}"),
        lambda c: len(digits.pre_tokenize_str("a" + c)) == 2,
        lambda c: 1 not in words.encode("<t>" + c).ids,
        lambda c: not clean(c),
        lambda c: len(chinese(c)) == 3,
        lambda c: nfd.normalize_str(c) == c and not strip(c),
        lambda c: len(split.pre_tokenize_str("a" + c)) == 2,
        lambda c: ord(c) > 0x7F and c != "\ufffd" and inert(c),
    ]
    lowercase = nz.Lowercase().normalize_str
    lower = {chr(c): text for c in PROBED if (text := lowercase(chr(c))) != chr(c)}
    rows = ",\n".join(compact(edges(test)) for test in classes)
    out.write_text(f'{{"classes":[\n{rows}],\n"lower":{compact(lower)},\n"substitutes":{compact(substitutes())}}}\n')


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


SENTENCES = [
    "The ferry leaves at 10:45, and we'll be there; they've said it's not late.",
    "Isn't the harbour the other way? I'd rather walk than wait, DON'T you think?",
    "Crème brûlée, naïve façade, Ångström, İstanbul, ΟΔΟΣ, Straße, ǅ.",
    "東京は晴れ。한국어 문장. Привет, мир! ١٢٣ ½ 1234567 $5+^x",
    "tabs\tand  two spaces   \n\n  indented\r\nlines \u00a0\u2003 end ",
    "emoji 👩‍🔬🙂 zero\u200bwidth \x00\x07\ufffd\u0085 e\u0301\u0323 \ufb01n",
]
ADDED = ["[MASK]", "<mask>", "<s>", "<|end|>", "<|end|>!", "ing", "Ferry Boat", "<pad> "]


def texts() -> list[str]:
    draw = random.Random(0)
    parts = [*" ".join(SENTENCES).split(" "), *ADDED, "'S", "'ſ", *" \n\r\t'" * 8]
    mixed = ["".join(draw.choices(parts, k=draw.randint(1, 8))) for _ in range(60)]
    wild = ["".join(chr(draw.choice(PROBED[: draw.choice([600, 13000, 130000])])) for _ in range(6)) for _ in range(30)]
    return ["", " ", "a" * 41, "the" * 13, "a  <mask>  b", "sing ing ferry boat", *SENTENCES, *mixed, *wild]


def character_map(rules: dict[str, str]) -> bytes:
    """Lays rules out as SentencePiece does, as a double-array trie."""
    texts, leaves = b"", {}
    texts += b"\0"  # no leaf then looks like a free unit
    for source, target in rules.items():
        leaves[source.encode()] = len(texts)
        texts += target.encode() + b"\0"
    units, bases = [1 << 31] * 256, set()

    def place(at: int, prefix: bytes) -> None:
        labels = {(key + b"\0")[len(prefix)] for key in leaves if key.startswith(prefix)}
        base = next(
            b for b in range(1, 256) if b not in bases and all(b != c and units[b ^ c] == 1 << 31 for c in labels)
        )
        bases.add(base)
        units[at] = (at ^ base) << 10 | (prefix in leaves) << 8 | (prefix[-1] if prefix else 0)
        for label in labels:
            units[base ^ label] = label or 1 << 31 | leaves[prefix]
        for label in sorted(labels - {0}):
            place(base ^ label, prefix + bytes([label]))

    place(0, b"")
    return struct.pack("<257I", 1024, *units) + texts


def tiny(root: Path, only: tuple[str, ...]) -> None:
    def train(model: Any, trainer: Any, normalizer: Any, split: Any, post: Any, decoder: Any) -> Tokenizer:
        t = Tokenizer(model)
        t.normalizer, t.pre_tokenizer, t.post_processor, t.decoder = normalizer, split, post, decoder
        t.train_from_iterator(SENTENCES * 2, trainer)
        return t

    def word_piece(normalizer: Any, post: Any) -> Tokenizer:
        trainer = trainers.WordPieceTrainer(vocab_size=220, special_tokens=["[UNK]", "[CLS]", "[SEP]", "[MASK]"])
        model = models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=40)
        return train(model, trainer, normalizer, pt.BertPreTokenizer(), post, decoders.WordPiece())

    def byte_level(split: Any, post: Any = None, normalizer: Any = None, whole: bool = True, **model: Any) -> Tokenizer:
        alphabet = pt.ByteLevel.alphabet() if whole else []
        trainer = trainers.BpeTrainer(vocab_size=380, special_tokens=["<s>", "<|end|>"], initial_alphabet=alphabet)
        return train(models.BPE(**model), trainer, normalizer, split, post, decoders.ByteLevel())

    plain, template = pt.ByteLevel(add_prefix_space=False), processors.TemplateProcessing
    made = {
        "uncased": word_piece(nz.BertNormalizer(), template("[CLS] $A [SEP]", None, [("[CLS]", 1), ("[SEP]", 2)])),
        "cased": word_piece(nz.BertNormalizer(lowercase=False), processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))),
        "roberta": byte_level(pt.ByteLevel(), processors.RobertaProcessing(("<|end|>", 1), ("<s>", 0))),
        "digits": byte_level(pt.Sequence([pt.Digits(True), plain]), processors.ByteLevel(), whole=False),
        "unknown": byte_level(
            pt.Sequence([pt.Digits(False), plain]),
            normalizer=nz.Sequence([nz.NFKC(), nz.Lowercase()]),
            whole=False,
            unk_token="<s>",
            fuse_unk=True,
        ),
        "llama3": byte_level(
            pt.Sequence([pt.Split(Regex(LLAMA3), "isolated"), pt.ByteLevel(add_prefix_space=False, use_regex=False)]),
            processors.Sequence([processors.ByteLevel(), template("<s> $A", None, [("<s>", 0)])]),
            nz.NFC(),
            ignore_merges=True,
        ),
    }
    rules = {"\ufb01": "fi", "e\u0301": "é", "\u00a0": " ", "\u200b": "", "½": "1⁄2", "\r": "\n", "\t": " "}
    made["unigram"] = train(
        models.Unigram(),
        trainers.UnigramTrainer(vocab_size=150, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], unk_token="<unk>"),
        nz.Precompiled(character_map(rules)),
        pt.Sequence([pt.WhitespaceSplit(), pt.Metaspace()]),
        template("<s> $A </s>", None, [("<s>", 0), ("</s>", 2)]),
        decoders.Metaspace(),
    )
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
    made["llama2"] = train(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        trainers.BpeTrainer(vocab_size=400, limit_alphabet=40, special_tokens=["<unk>", "<s>", *byte_tokens]),
        None,
        pt.Metaspace(prepend_scheme="first", split=False),
        template("<s> $A", None, [("<s>", 1)]),
        decoders.Sequence(
            [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
        ),
    )
    plain_bytes = json.loads(made["llama2"].to_str())
    made["llama2"] = Tokenizer.from_str(json.dumps(plain_bytes | {"added_tokens": plain_bytes["added_tokens"][:2]}))
    whole = pt.ByteLevel(add_prefix_space=False, use_regex=False)
    made["qwen"] = byte_level(
        pt.Sequence([pt.Split(Regex(LLAMA3.replace("{1,3}", "")), "isolated"), whole]), None, nz.NFC()
    )
    splits = [
        pt.Split(Regex(r"\s+(?!\S)|\n"), "merged_with_previous"),
        pt.Split(Regex(r"[A-Z]|^\w"), "merged_with_next"),
        pt.Split(Regex(r"\p{Nd}|[aeiou]"), "contiguous"),
        pt.Split(".", "removed"),
        pt.Split(Regex(r"[^,]+"), "merged_with_next", invert=True),
        pt.Metaspace(prepend_scheme="never"),
    ]
    pieces = [tuple(entry) for entry in json.loads(made["unigram"].to_str())["model"]["vocab"]]
    made["patterns"] = Tokenizer(models.Unigram(pieces + [(token, 0.0) for token in byte_tokens[:0xF0]], 3, True))
    made["patterns"].normalizer = nz.Sequence(
        [nz.Strip(left=False), nz.Replace(Regex(" {2,}"), " "), nz.Replace("'", "’")]
    )
    made["patterns"].pre_tokenizer = pt.Sequence(splits)
    for name, t in made.items():
        if name not in (only or made):
            continue
        t.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<pad>", rstrip=True), "<|end|>!"])
        t.add_tokens([AddedToken("ing", single_word=True), AddedToken("Ferry Boat", normalized=True)])
        (root / f"{name}.json").write_text(t.to_str() + "\n")
    (root / "cases.json").write_text(compact(encode(texts(), [root / f"{name}.json" for name in made])) + "\n")


def splits(out: Path) -> None:
    patterns = [r" ?[^(\s|[.,!?…。，、।۔،])]+", r"[\p{Han}]+|[\p{Lu}\p{Lo}&&[^\p{Han}]]+"]
    spaced = r"""\p{N}{1,3}+ (?:a|[47]){1,2}+ a{,2} \p{L}++ \w+|[^\w\s]+ \W [^\W\d]+ [\w-]+ \B. \h+ \p{^L} (?m:a.)
        \d{1,3}(?=(?:\d{3})*\b) [[:punct:]] \p{Punct} \p{Alpha}+ [[:upper:][:digit:]]+|[[:^alnum:]] [a-z-[0-4]] []a^]+
        \p{Lu}+"""
    patterns += spaced.split()
    inputs = [
        "Ann's aaa\n(Z) 1234567\u200d, x-y_z^] $4a7",
        "東京Zあ。e\u0301 ½ Ⅷ Ⓐ \u0365",
        "A\ua7cbB\U00010d41 \U0002ebf0東",
    ]
    split = {pattern: pt.Split(Regex(pattern), "isolated").pre_tokenize_str for pattern in patterns}
    words = {pattern: [[word for word, _ in split[pattern](text)] for text in inputs] for pattern in patterns}
    out.write_text(compact({"Texts": inputs, "Words": words}) + "\n")


def encode(inputs: list[str], files: list[Path]) -> dict[str, object]:
    results = {}
    for file in files:
        t = Tokenizer.from_file(str(file))
        t.no_padding()
        t.no_truncation()
        ids = [encoding.ids for encoding in t.encode_batch_fast(inputs)]
        results[file.stem] = {"IDs": ids, "Decoded": t.decode_batch(ids)}
    return {"Texts": inputs, "Results": results}


def main(command: str, path: str, *files: str) -> None:
    if command == "characters":
        characters(Path(path))
    elif command == "tiny":
        tiny(Path(path), files)
    elif command == "splits":
        splits(Path(path))
    elif command == "encode":
        print(json.dumps(encode(json.loads(Path(path).read_text()), [Path(file) for file in files])))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
