import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.io import savemat

from covdesc import CovdescError, datasets
from covdesc.datasets._archives import ARCHIVES, Archive
from tests import samples


def touch_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def names_in(public, rows):
    return [public.data.items[row].source.name for row in rows]


def sizes(public):
    assert all(not set(training) & set(testing) for training, testing in public.splits)
    return [(len(training), len(testing)) for training, testing in public.splits]


def test_the_sets_at_hand_follow_their_protocols(real_data):
    assert sizes(datasets.fmd(real_data / "fmd")) == [(500, 500)] * 14
    assert sizes(datasets.kth_tips(real_data / "kth-tips-grey", grey=True)) == [(400, 410)] * 10
    traffic = datasets.ucsd_traffic(real_data / "ucsd-traffic")
    assert sorted(np.concatenate([testing for _, testing in traffic.splits])) == list(range(254))
    assert all(item.source.exists() for item in traffic.data.items)


def test_kth_tips2a_leaves_each_sample_out(tmp_path):
    public = datasets.kth_tips2a(
        touch_files(
            tmp_path, [f"K/{c}/sample_{s}/{s}.png" for c in ("cork", "wool") for s in "abcd"]
        )
    )
    assert [names_in(public, testing) for _, testing in public.splits] == [
        [f"{s}.png"] * 2 for s in "abcd"
    ]


def test_views_are_ordered_by_angle_and_masks_left_out(tmp_path):
    touch_files(
        tmp_path, [f"obj{n}__{angle}.png" for n in (1, 2, 10) for angle in (0, 5, 100, 180, 355)]
    )
    public = datasets.coil100(tmp_path, classes=2)
    assert sorted(names_in(public, public.splits[0][1])) == [
        f"obj{n}__{a}.png" for n in (1, 2) for a in (180, 355)
    ]
    assert sizes(datasets.coil100(tmp_path, protocol="interleaved")) == [(9, 6)]
    views = [
        f"{c}{n}/{c}{n}-{v}"
        for c in ("car", "cow")
        for n in (1, 2)
        for v in ("000-000", "045-090", "090-022")
    ]
    touch_files(tmp_path, [f"{view}{ending}" for view in views for ending in (".png", "-map.png")])
    public = datasets.eth80(tmp_path)
    assert {name[-11:] for name in names_in(public, public.splits[0][1])} == {"090-022.png"}
    assert sizes(datasets.eth80(tmp_path, protocol="objects")) == [(6, 6)] * 2


def test_sets_known_only_by_their_layout_run(tmp_path):
    assert (
        datasets.uiuc(samples.write_surfaces(tmp_path / "uiuc", 4)).accuracies("object").mean()
        > 0.9
    )
    clips, labels = samples.drifts(4)
    for number, clip in enumerate(clips, 1):
        savemat(tmp_path / f"{number:04}.mat", {"subv": np.moveaxis(clip, 0, 2)})
    master = np.array([(int(label[-1]),) for label in labels], [("class", int)])
    savemat(tmp_path / "dyntex++_info.mat", {"imagemaster": master})
    assert datasets.dyntex_plus_plus(tmp_path).accuracies(settings={"codewords": 1}).mean() > 0.9


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_downloads_are_checked(tmp_path, monkeypatch, form):
    source = touch_files(
        tmp_path / "source", [f"image/{c}/{i}.jpg" for c in ("foliage", "glass") for i in "ab"]
    )
    archive = tmp_path / shutil.make_archive(tmp_path / "FMD", form, source)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        try:
            with pytest.raises(CovdescError, match="download=True"):
                datasets.fmd(tmp_path / "fmd")
            monkeypatch.setitem(ARCHIVES, "FMD", Archive(url, "sha256:" + "0" * 64))
            with pytest.raises(CovdescError, match="does not match"):
                datasets.fmd(tmp_path / "fmd", download=True)
            monkeypatch.setitem(
                ARCHIVES, "FMD", Archive(url, hashlib.sha256(archive.read_bytes()).hexdigest())
            )
            assert len(datasets.fmd(tmp_path / "fmd", download=True).data) == 4
        finally:
            server.shutdown()
    assert len(datasets.fmd(tmp_path / "fmd", download=True).data) == 4
