import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import symdiff as sd
from tests.runtime.models import FEW, MANY, adjusted, assert_same_bits, bowl, k, run_bowl, x, y

# Each names a file of 70 steps in version_1/. Never write these again: they stand for the files that users have.
RELEASED = {
    "euler": (bowl, {"x0": [1, -2], "step_size": 0.1, "params": {k: 1.5}}),
    "metropolis": (adjusted, {"x0": 1, "step_size": 1.5}),
}
RELEASED_OPTIONS = {"chains": FEW, "seed": 2**64 - 1, "burn_in": 9, "save_every": 4}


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


@pytest.mark.parametrize("name", RELEASED)
def test_a_version_1_file_still_loads_and_resumes(name):
    simulator, options = RELEASED[name]
    loaded = sd.Run.load(Path(__file__).parent / "version_1" / f"{name}.npz")
    for run, steps in ((loaded, 70), (simulator().resume(loaded, steps=130), 200)):
        expected = simulator().run(steps=steps, **options, **RELEASED_OPTIONS)
        # Another kind of CPU rounds otherwise.
        np.testing.assert_allclose(run.samples, expected.samples, atol=1e-12)
        for result in ("mean", "best_f", "acceptance_rate"):
            assert getattr(run, result) == pytest.approx(getattr(expected, result))


@pytest.mark.parametrize(
    ("model_change", "option_change", "message"),
    [
        ({"f": k * (x**2 + y**2)}, {}, "another simulator"),
        ({"x": [y, x]}, {}, "another simulator"),
        ({"gamma": 2}, {}, "another simulator"),
        ({"stream": [[0, 1], [-1, 0]]}, {}, "another simulator"),
        ({}, {"scheme": "tamed"}, "another simulator"),
        ({}, {"dtype": "float32"}, "another simulator"),
        ({}, {"stop": x > 9}, "another simulator"),
        ({}, {"observe": {"x": y, "x2": x**2}}, "another simulator"),
        ({}, {"observe": {"x2": x**2, "x": x}}, "in the order 'x', 'x2'"),
    ],
)
def test_another_simulator_is_refused(saved, model_change, option_change, message):
    model = sd.Diffusion.gibbs(**{"f": k * (x**2 + y**2) / 2, "x": [x, y]} | model_change)
    other = sd.compile(model, **{"observe": {"x": x, "x2": x**2}, "track_best": True} | option_change)
    with pytest.raises(ValueError, match=message):
        other.resume(sd.Run.load(saved), steps=5)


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
