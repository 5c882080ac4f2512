"""`tandem-model prepare` on tar archives."""

import io
import tarfile

import pytest

from harness.models import write_model


@pytest.fixture
def weights(tmp_path):
    return write_model(tmp_path / "original.gguf").read_bytes()


def entry(name, content=b"", kind=tarfile.REGTYPE, target=""):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.linkname = len(content), kind, target
    return info, io.BytesIO(content)


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, target=target)


def pack(path, *entries):
    compression = {".tar": "", ".tgz": "gz"}.get(path.suffix, path.suffix[1:])
    with tarfile.open(path, f"w:{compression}") as package:
        for info, content in entries:
            package.addfile(info, content)
    return path


@pytest.mark.parametrize("ending", [".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"])
def test_a_package_is_unpacked_once(prepare, tmp_path, weights, ending):
    files = [entry("./größe 1/a.gguf", weights), entry("./._größe 1", b"fork"), entry("README")]
    package = pack(tmp_path / f"v1.2{ending}", *files)
    assert prepare(package).read_bytes() == weights
    assert "unpacking" in prepare.stderr
    assert prepare(tmp_path, "--path", package.name).read_bytes() == weights
    assert prepare.stderr == ""


def test_a_checkpoint_in_a_package_is_converted(prepare, checkpoint, tmp_path):
    with tarfile.open(tmp_path / "model.tar", "w") as package:
        package.add(checkpoint, "org/name")
    assert prepare(tmp_path / "model.tar").stat().st_size == pytest.approx(
        prepare(checkpoint).stat().st_size, abs=64
    )


def test_a_changed_package_is_unpacked_again_beside_the_old(prepare, tmp_path, weights):
    old = prepare(pack(tmp_path / "model.tar", entry("a.gguf", weights)))
    other = write_model(tmp_path / "other.gguf", seed=5).read_bytes()
    assert prepare(pack(tmp_path / "model.tar", entry("a.gguf", other))).read_bytes() == other
    assert old.read_bytes() == weights


def test_processes_that_start_together_unpack_once(prepare, tmp_path, weights):
    package = pack(tmp_path / "model.tgz", entry("pad", bytes(64 << 20)), entry("a.gguf", weights))
    processes = [prepare.start(package) for _ in range(4)]
    outputs = [process.communicate(timeout=600)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert sum(f"unpacking {package}" in output for output in outputs) == 1
    assert list(prepare.cache.rglob("*.gguf")) == [prepare.link.resolve()]


def test_what_a_killed_process_left_is_not_used(prepare, tmp_path, weights):
    package = pack(tmp_path / "model.tar", entry("a.gguf", weights))
    model = prepare(package)
    model.write_bytes(weights[:100])
    model.parent.rename(f"{model.parent}.partial")
    assert prepare(package).read_bytes() == weights


def test_links_inside_the_package_work(prepare, tmp_path, weights):
    hard_link = entry("blobs/copy", kind=tarfile.LNKTYPE, target="blobs/1")
    loop = [symlink("x", "y"), symlink("y", "x")]
    files = [symlink("a.gguf", "blobs/copy"), entry("blobs/1", weights), hard_link, *loop]
    files.append(entry("a.gguf", kind=tarfile.LNKTYPE, target="a.gguf"))
    assert prepare(pack(tmp_path / "model.tar", *files)).read_bytes() == weights


ESCAPES = {
    "parent": [entry("../../../escaped", b"x")],
    "hidden parent": [entry("a/../../../../escaped", b"x")],
    "symlink": [symlink("up", "../../.."), entry("up/escaped", b"x")],
    "hard link": [entry("escaped", kind=tarfile.LNKTYPE, target="../../../original.gguf")],
}


@pytest.mark.parametrize("kind", [*ESCAPES, "absolute", "absolute symlink"])
def test_an_entry_that_would_leave_its_folder_is_refused(prepare, tmp_path, weights, kind):
    entries = ESCAPES | {
        "absolute": [entry(f"{tmp_path}/escaped", b"x")],
        "absolute symlink": [symlink("up", str(tmp_path)), entry("up/escaped", b"x")],
    }
    package = pack(tmp_path / "model.tar", entry("a.gguf", weights), *entries[kind])
    name = entries[kind][0][0].name
    assert prepare.failure(package) == f"{package}: the entry {name!r} would leave its folder"
    assert not list(tmp_path.rglob("escaped"))
    assert not list(prepare.cache.rglob("*.gguf"))


def test_links_that_each_stay_inside_cannot_add_up_to_a_way_out(prepare, tmp_path, weights):
    links = [symlink("a/b/top", "../.."), symlink("a/b/top/up", "../..")]
    files = [entry("a.gguf", weights), *links, entry("a/b/top/up/escaped", b"x")]
    folder = prepare(pack(tmp_path / "model.tar", *files)).parent
    assert list(tmp_path.rglob("escaped")) == [folder / "a/b/top/up/escaped"]


def test_broken_packages_are_named(prepare, tmp_path, weights):
    path = tmp_path / "model.tar"
    assert "is a device or a pipe" in prepare.failure(pack(path, entry("p", kind=tarfile.FIFOTYPE)))
    assert "cannot be a file" in prepare.failure(pack(path, entry("a"), entry("a/b")))
    assert prepare.failure(pack(path, entry("README"))).startswith(f"{path} has no GGUF file")
    assert prepare.failure(pack(path, entry("a.gguf", b"text"))).startswith(f"{path}/a.gguf")
    path.write_text("not an archive")
    assert "not a tar archive" in prepare.failure(path)
    whole = pack(path, entry("first"), entry("a.gguf", weights)).read_bytes()
    path.write_bytes(whole[: tarfile.BLOCKSIZE])
    assert "cut short" in prepare.failure(path)


@pytest.mark.parametrize("ending", [".tgz", ".tar.bz2", ".tar.xz"])
def test_damage_to_a_compressed_package_is_noticed(prepare, tmp_path, weights, ending):
    package = pack(tmp_path / f"model{ending}", entry("a.gguf", weights))
    whole = package.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:middle], whole[:middle] + b"\0\0\0\0" + whole[middle + 4 :]):
        package.write_bytes(damaged)
        assert "corrupt" in prepare.failure(package)
