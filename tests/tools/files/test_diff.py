import random
import subprocess
import time

import pytest

from tools.files.diff import DIFF_BYTES, describe_change


@pytest.mark.parametrize("seed", range(15))
def test_git_can_apply_the_diff(tmp_path, seed):
    chance = random.Random(seed)
    old = [chance.choice(["", "}", f"line {n}"]) for n in range(chance.randrange(1, 300))]
    new = ["changed", *old] if seed % 2 else [*old, "changed"]
    for _ in range(3):
        at = chance.randrange(len(new) + 1)
        new[at : at + chance.randrange(3)] = ["new"] * chance.randrange(3)
    before, after = ("\n".join(lines) + chance.choice(["", "\n"]) for lines in (old, new))
    (tmp_path / "f").write_text(before)
    diff = describe_change("f", before, after)["diff"]
    subprocess.run(["git", "apply", "-p0"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == after


def test_small_changes_far_apart_stay_small():
    lines = [f"line {n}\n" if n % 3 else "\n" for n in range(100_000)]
    change = describe_change("f", "".join(lines), "".join(["first\n", *lines[1:-1], "last\n"]))
    assert (change["added"], change["removed"], change["diff"].count("@@ -")) == (2, 2, 2)


def test_the_worst_case_is_bounded_in_time_and_size():
    before = "".join(f"{n}\n" for n in range(50_000))
    began = time.process_time()
    change = describe_change("f", before, before.replace("\n", "\nbetween\n"))
    assert time.process_time() - began < 10
    assert len(change["diff"]) < DIFF_BYTES + 100 and change["diff"].endswith("not shown\n")
    assert change["added"] - change["removed"] == 50_000
