import json
import zipfile

import numpy as np
import pytest

import symdiff as sd
from tests.runtime.models import FEW, MANY, assert_same_bits, bowl, k, passage, quartic, run_bowl


@pytest.fixture
def saved(tmp_path):
    run_bowl(steps=70, chains=FEW, save_every=4).save(tmp_path / "run.npz")
    return tmp_path / "run.npz"


def rewrite(path, fields=(), **arrays):
    with np.load(path) as archive:
        contents = dict(archive)
    contents["header"] = json.dumps(json.loads(contents["header"].item()) | dict(fields))
    np.savez(path, **contents | arrays)


@pytest.mark.parametrize("options", [{"chains": FEW, "seed": 2**64 - 1}, {"params": {k: np.linspace(1, 2, MANY)}}])
def test_a_loaded_run_resumes_to_the_bits_of_the_unbroken_one(tmp_path, options):
    options = {"burn_in": 9, "save_every": 4, **options}
    run = run_bowl(steps=70, **options)
    run.save(str(tmp_path / "my run"))
    assert [path.name for path in tmp_path.iterdir()] == ["my run"]
    loaded = sd.Run.load(tmp_path / "my run")
    assert_same_bits(loaded, run)
    assert_same_bits(bowl().resume(loaded, steps=130), run_bowl(**options))


def test_another_model_is_refused():
    with pytest.raises(ValueError, match="another simulator"):
        quartic().resume(passage().run(0, step_size=0.1, steps=5), steps=5)


def test_damage_is_refused_or_changes_nothing(saved):
    content, run = saved.read_bytes(), sd.Run.load(saved)
    for at in range(0, len(content), 13):
        saved.write_bytes(content[:at])
        with pytest.raises(sd.SymdiffError, match="damaged"):
            sd.Run.load(saved)
        saved.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        try:
            loaded = sd.Run.load(saved)
        except sd.SymdiffError:
            continue
        assert_same_bits(loaded, run)  # the byte was a date, or the like


@pytest.mark.parametrize(
    "arrays", [{"state": np.zeros((FEW, 1))}, {"samples": np.array([print], object)}, {"header": "[]"}]
)
def test_foreign_contents_are_refused(saved, arrays):
    rewrite(saved, **arrays)
    with pytest.raises(ValueError, match="not a run that symdiff saved"):
        sd.Run.load(saved)


def test_a_later_version_asks_for_an_upgrade(saved):
    rewrite(saved, {"version": 2})
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        sd.Run.load(saved)


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    def fill_the_disk(*_):
        raise OSError("No space left on device")

    content = saved.read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, "_writecheck", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        run_bowl().save(saved)
    assert saved.read_bytes() == content
    assert list(saved.parent.iterdir()) == [saved]


def test_missing_places_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        run_bowl().save(tmp_path / "nowhere" / "run.npz")
    with pytest.raises(FileNotFoundError):
        sd.Run.load(tmp_path / "run.npz")
