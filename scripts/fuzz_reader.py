"""Feed mangled files to the readers: `python scripts/fuzz_reader.py [FILE ...]`.

Each must give a valid model or policy that survives being saved, or a refusal of one line. Any
other input is kept in the working directory. `.alpha` and `.policy` files are for `--model`.
"""

import argparse
import collections
import os
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import jaxpoac

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
EXAMPLES = ("greenhouse.POMDP", "patrol.pomdpx", "patrol.alpha", "patrol.policy")
WORDS = (
    "discount: values: states: actions: observations: start: start include: exclude: T: O: R: : * "
    "# uniform identity reset reward cost 0 1 2 -1 + - . 0.5 1e308 -1e308 1e-400 1e999 nan inf "
    "0x1 1_0 ٣ ² é 99999 18446744073709551616 \ufeff \0 #jaxpoac\tformat=1\thorizon=0 "
    "< > &a; &#0; <Entry> </Entry> <Entry/> <CondProb/> <!-- null s0 s9 gate_1 post_0 sound deed "
    'fullyObs="true" type="DD" action="9" obsValue="1" <![CDATA[1]]>'
)
PIECES = [word.encode() for word in WORDS.split(" ")] + [b"\n", b"\r", b"\xff", b"9" * 5000]
_SLOW_SECONDS = 5


def mangled(text: bytes, rng: random.Random) -> bytes:
    parts = (
        re.split(rb'(\s+|[<>"])', text) if rng.random() < 0.7 else text.splitlines(keepends=True)
    )
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        at, other = rng.randrange(len(parts)), rng.choice(parts)
        part, piece, cut = parts[at], rng.choice(PIECES), rng.randint(0, len(parts[at]))
        parts[at] = rng.choice(
            [
                b"",
                piece,
                other,
                part + b" " + piece + b" ",
                part + other,
                part[:cut],
                part[:cut] + piece + part[cut:],
                part[:cut] + rng.randbytes(1) + part[cut + 1 :],
                part.swapcase(),
            ]
        )
    whole = b"".join(parts)
    return whole[: rng.randint(0, len(whole))] if rng.random() < 0.05 else whole


def outcome(path: Path, env) -> str:
    is_policy = path.suffix in (".alpha", ".policy")
    try:
        model = jaxpoac.load_policy(path, env) if is_policy else jaxpoac.load(path)
    except jaxpoac.InputError as error:
        assert str(error).isprintable() and len(str(error)) < 600, repr(str(error)[:800])
        return "refusals"
    if is_policy:
        jaxpoac.save_policy(model, path.with_suffix(".npz"), overwrite=True)
        return "policies"
    for table in (model.transition, model.emission, model.start):
        assert (table >= 0).all() and np.allclose(table.sum(axis=-1), 1, atol=2e-5)
    assert np.isfinite(model.reward).all()
    path = path.with_suffix(".npz") if path.suffix == ".pomdpx" else path
    jaxpoac.save_model(model, path, overwrite=True)
    np.testing.assert_array_equal(jaxpoac.load(path).transition, model.transition)
    return "models"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, default=[FIXTURES / name for name in EXAMPLES]
    )
    parser.add_argument("--model", default=FIXTURES / "patrol.pomdpx")
    parser.add_argument("--inputs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    os.environ["JAXPOAC_MEMORY_GB"] = "0.1"
    warnings.simplefilter("error", RuntimeWarning)
    originals = [(path.suffix.lower(), path.read_bytes()) for path in flags.files]
    env, rng = jaxpoac.load(flags.model), random.Random(flags.seed)
    counts = collections.Counter(models=0, policies=0, refusals=0, faults=0)
    with tempfile.TemporaryDirectory() as folder:
        for index in range(flags.inputs):
            suffix, original = rng.choice(originals)
            path, text = Path(folder, f"input{suffix}"), mangled(original, rng)
            began = time.perf_counter()
            path.write_bytes(text)
            try:
                kind = outcome(path, env)
                assert time.perf_counter() - began < _SLOW_SECONDS, "too slow"
            except Exception:
                kind, kept = "faults", Path(f"fault-{flags.seed}-{index}{suffix}")
                kept.write_bytes(text)
                print(f"{kept}:", traceback.format_exc(limit=-2), file=sys.stderr)
            counts[kind] += 1
    print(", ".join(f"{count:,} {kind}" for kind, count in counts.items()))
    return int(counts["faults"] > 0)


if __name__ == "__main__":
    sys.exit(main())
