import dataclasses
import itertools
import multiprocessing
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core.caching import CacheImpl
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import covdesc
from covdesc import Classifier, limit_threads
from covdesc._runtime import memory
from covdesc._runtime.pool import _blas_libraries, imap, serial_blas
from covdesc._simd.compiler import kernel
from covdesc.features.texture import Texture
from covdesc.io.pictures import Pictures
from tests import samples

SMALL_EVLAD = {"recipe": "evlad", "settings": {"features": "basic", "codewords": 2, "samples": 100}}


def test_imap_is_ordered_bounded_and_lets_go():
    source, blas, done = itertools.count(), threadpool_info(), []
    with limit_threads(3):
        squares = imap(lambda n: done.append(n) or n * n, source)
        assert list(itertools.islice(squares, 500)) == [n * n for n in range(500)]
        squares.close()
        at_closing = len(done)
        assert list(imap(abs, range(100))) == list(range(100))
    assert next(source) < 1000
    assert (len(done), threadpool_info()) == (at_closing, blas)


@pytest.mark.parametrize("jobs", [1, 3])
def test_nested_work_stays_within_the_limit(jobs):
    with limit_threads(jobs):
        found = imap(lambda _: set(imap(lambda _: threading.get_ident(), range(9))), range(200))
        assert len(set().union(*found)) <= jobs


def test_work_that_waits_on_a_thread_of_its_own_does_not_starve_it():
    def through_a_thread(count):
        with ThreadPoolExecutor(1) as own:
            return own.submit(lambda: sum(imap(abs, range(count)))).result(timeout=20)

    assert list(imap(through_a_thread, [10] * 50)) == [45] * 50


def test_kernels_compile_where_no_folder_is_writable(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert kernel(lambda a: a + 1)(2) == 3


def test_several_threads_can_share_a_model(model_file):
    model, pictures = covdesc.load(model_file), samples.surfaces(3, start=20)[0]
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.predict_proba, [pictures] * 8):
            assert_array_equal(found, model.predict_proba(pictures))


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_works_in_child_processes(model_file, method):
    model, pictures = covdesc.load(model_file), samples.surfaces(2, start=20)[0]
    expected = model.predict_proba(pictures)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(model.predict_proba, [pictures]).get(120), expected)


@pytest.fixture
def decodes(monkeypatch):
    seen, pixels = [], Pictures.pixels
    monkeypatch.setattr(
        Pictures, "pixels", lambda self, source: seen.append(source) or pixels(self, source)
    )
    return seen


def test_cross_validation_and_its_layout_describe_each_picture_once(folder, decodes):
    scores = covdesc.evaluate(folder)
    places = pickle.loads(pickle.dumps(scores)).layout[1]
    assert len(decodes) == 3 * len(scores.items)  # To check, describe and augment it.
    assert_array_equal(places, dataclasses.replace(scores, _store=None).layout[1])


def trained(folder, path, **options):
    data = covdesc.read_dataset(folder)
    Classifier(**options).fit(data.items, data.labels).save(path)
    return path.read_bytes()


@pytest.mark.parametrize("options", [{}, SMALL_EVLAD])
def test_a_cached_run_reads_nothing_and_gives_the_same_model(folder, tmp_path, decodes, options):
    expected = trained(folder, tmp_path / "m", **options)
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(
            lambda n: trained(folder, tmp_path / n, cache=tmp_path / "cache", **options), "ab"
        )
        assert list(runs) == [expected] * 2
    decodes.clear()
    assert (trained(folder, tmp_path / "m", cache=tmp_path / "cache", **options), decodes) == (
        expected,
        [],
    )


def test_the_cache_is_never_stale(folder, tmp_path, decodes):
    data, cache = shutil.copytree(folder, tmp_path / "data"), tmp_path / "cache"
    trained(data, tmp_path / "m", cache=cache)
    shutil.copy(
        samples.write_surfaces(tmp_path / "new", 1, start=70) / "fine/00.png", data / "fine/00.png"
    )
    decodes.clear()
    after_change = trained(data, tmp_path / "m", cache=cache)
    assert set(decodes) == {data / "fine/00.png"}
    assert after_change == trained(data, tmp_path / "m")
    for entry in cache.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-4] + b"oops")
    assert trained(data, tmp_path / "m", cache=cache) == after_change
    changed = {"settings": {"ridge": 0.1}}
    assert trained(data, tmp_path / "m", cache=cache, **changed) == trained(
        data, tmp_path / "m", **changed
    )


def test_a_new_version_of_a_stage_misses_the_cache(folder, tmp_path, decodes, monkeypatch):
    trained(folder, tmp_path / "m", cache=tmp_path / "cache")
    monkeypatch.setattr(Texture, "version", Texture.version + 1)
    decodes.clear()
    trained(folder, tmp_path / "m", cache=tmp_path / "cache")
    assert len(set(decodes)) == 18


def test_any_thread_can_hold_blas_to_one_thread():
    def counts():
        with serial_blas:
            return {library.num_threads for library in _blas_libraries()}

    assert counts() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(counts).result() == {1}


def test_a_suspended_iterator_leaves_blas_to_its_caller(model_file):
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        for jobs in None, 1, 2:
            model = covdesc.load(model_file).set_params(n_jobs=jobs)
            for _ in model.iter_predict(samples.surfaces(15)[0]):
                assert threadpool_info() == before


@pytest.mark.parametrize(
    ("cgroup", "limited"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("5:cpu:/x\n4:memory:/batch/job", "memory/batch/job/memory.limit_in_bytes"),
        ("0::/", "memory.max"),
    ],
)
def test_the_memory_limit_of_a_nested_cgroup_counts(tmp_path, monkeypatch, cgroup, limited):
    contents = {"proc/self/cgroup": cgroup, "sys/fs/cgroup/memory.max": "max\n"}
    for name, text in (contents | {f"sys/fs/cgroup/{limited}": "123456\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.memory_limit.__wrapped__() == 123456


def doubled(number):
    return 2 * number


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:900] + bytes(400) + b[1300:]],
)
def test_damaged_compiled_code_is_compiled_again(tmp_path, monkeypatch, damage):
    def cache_hits():
        compiled = kernel(doubled)
        assert compiled(4) == 8
        return sum(compiled.stats.cache_hits.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [cache_hits(), cache_hits()] == [0, 1]
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert [cache_hits(), cache_hits()] == [0, 1]
