import av
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import covdesc
from covdesc import MediaError
from covdesc.io.clips import Clips
from tests import samples

CLIP = samples.drifting(1, 0, frames=30, side=32)[:, :24]
SUFFIXES = [".mp4", ".mov", ".mkv", ".avi", ".webm", ".gif"]


def read(source, **settings):
    return np.array(list(Clips(**{"rate": 10} | settings).read(source)))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_container_gives_the_frames(tmp_path, suffix):
    found = read(samples.write_clip(tmp_path / f"a{suffix}", CLIP))
    assert found.shape == CLIP.shape
    assert abs(found - CLIP / 255).mean() < 0.015


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)]
)
def test_rotation_and_mirroring_are_applied(tmp_path, degrees, mirrored):
    shown = np.rot90(CLIP, degrees // 90, (1, 2))[..., :: -1 if mirrored else 1]
    found = read(samples.write_clip(tmp_path / "a.mp4", CLIP, turn=(degrees, mirrored)))
    assert abs(found - shown / 255).mean() < 0.015


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_rate_and_size_do_not_change_the_frames(tmp_path, suffix):
    fast = samples.drifting(0.5, 0, frames=60, side=32)
    low = samples.write_clip(tmp_path / f"low{suffix}", fast[::2], 30)
    high = samples.write_clip(tmp_path / f"high{suffix}", fast.repeat(2, 1).repeat(2, 2), 60)
    assert abs(read(low, rate=30, frame_side=16) - read(high, rate=30, frame_side=16)).mean() < 0.01


def test_a_header_that_lies_about_its_frames_is_ignored(tmp_path):
    data = bytearray((path := samples.write_clip(tmp_path / "a.avi", CLIP)).read_bytes())
    for mark, offset in (b"avih", 24), (b"strh", 40):
        data[data.index(mark) + offset] = 200
    path.write_bytes(data)
    assert len(read(path)) == len(CLIP)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_cut_off_clips_are_refused(tmp_path, suffix):
    options = {"movflags": "faststart"} if suffix == ".mp4" else {}
    path = samples.write_clip(tmp_path / f"a{suffix}", CLIP, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(MediaError, match="cut off"):
        read(path)


def test_what_is_no_clip_gets_its_cause(tmp_path):
    with av.open(str(tmp_path / "sound.mp4"), "w") as container:
        stream = container.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux([*stream.encode(silence), *stream.encode()])
    Image.fromarray(CLIP[0]).save(tmp_path / "still.gif")
    Image.fromarray(CLIP[0]).save(tmp_path / "still.png")
    samples.write_clip(tmp_path / "short.mp4", CLIP[:3])
    causes = {
        "sound.mp4": "no video stream",
        "still.gif": "is a picture",
        "still.png": "is a picture",
        "short.mp4": "too short",
    }
    for name, cause in causes.items():
        with pytest.raises(MediaError, match=cause):
            read(tmp_path / name)
    for suffix in ".mp4", ".gif":
        with pytest.raises(MediaError, match=f"a{suffix} is a clip"):
            covdesc.read_image(samples.write_clip(tmp_path / f"a{suffix}", CLIP))


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile real.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nreal.mp4\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_cannot_lead_to_another_file(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    samples.write_clip(tmp_path / "real.mp4", CLIP)
    (tmp_path / "list.mp4").write_text(text)
    with pytest.raises(MediaError, match="not a readable"):
        read("list.mp4")


def test_a_folder_of_clips_trains_and_answers_along_a_long_one(tmp_path, run):
    for i, (clip, label) in enumerate(zip(*samples.drifts(4), strict=True)):
        samples.write_clip(tmp_path / "clips" / label / f"{i}.mp4", clip)
    assert "Trained video on 8 clips" in run("train", tmp_path / "clips", "-o", tmp_path / "m").out
    long = np.concatenate([samples.drifting(0, 70, 40), samples.drifting(2, 71, 43)])
    model = covdesc.load(tmp_path / "m")
    assert (model.settings_["rate"], model.settings_["frame_side"]) == (10, 24)
    answers = list(model.iter_predict([samples.write_clip(tmp_path / "long.mkv", long)], every=2))
    assert [a.label for a in answers] == ["speed 0"] * 2 + ["speed 2"] * 2
    assert_allclose([(a.start, a.end) for a in answers], [(0, 2), (2, 4), (4, 6), (6, 8.3)])
    assert (
        "at least 0.8 s"
        in run("predict", tmp_path / "m", tmp_path / "long.mkv", "--every", 0.1).err
    )


@pytest.mark.parametrize("layout", ["gray16le", "gray10le", "yuv420p12le"])
def test_deep_clips_keep_their_depth(tmp_path, layout):
    thermal = CLIP.astype(np.uint16) * 4 + 7700
    path = samples.write_deep_clip(tmp_path / "a.mkv", thermal, layout)
    error = abs(read(path, rate=None) * 65535 - thermal).max()
    assert error < (0.01 if layout == "gray16le" else 70)
    assert abs(read(path, rate=None, full_depth=False) * 65535 - thermal).max() > 100


def test_signed_clips_train_with_the_advised_setting():
    clips, labels = samples.drifts(3)
    signed = [clip.astype(np.int16) * 8 - 1020 for clip in clips]
    model = covdesc.Classifier("video", settings={"white": 1020}).fit(signed, labels)
    assert model.settings_["black"] == -1020
    assert_allclose(read(signed[0], white=1020, black=-1020), read(clips[0]), atol=1e-6)


@pytest.mark.parametrize("tail", [b"\0" * 500, b"<!-- served in 3 ms -->\n", b"\x1a", b",!;"])
def test_bytes_after_a_gif_are_ignored(tmp_path, tail):
    frames = [Image.fromarray(frame) for frame in CLIP]
    frames[0].save(
        path := tmp_path / "a.gif", save_all=True, append_images=frames[1:], duration=100
    )
    expected = read(path)
    path.write_bytes(path.read_bytes() + tail)
    assert_allclose(read(path), expected)


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
def test_a_title_that_is_not_utf8_does_no_harm(tmp_path, suffix):
    path = samples.write_clip(tmp_path / f"a{suffix}", CLIP)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert len(read(path)) == len(CLIP)


def test_an_unknown_codec_gets_its_cause(tmp_path):
    path = samples.write_clip(tmp_path / "a.avi", CLIP)
    path.write_bytes(path.read_bytes().replace(b"FMP4", b"QQQQ"))
    with pytest.raises(MediaError, match="unknown codec"):
        read(path)


def test_our_own_mistake_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    path = samples.write_clip(tmp_path / "a.mp4", CLIP)
    monkeypatch.setattr(av, "open", lambda file: None)
    with pytest.raises(TypeError):
        read(path)


def test_a_real_clip(real_data):
    path = real_data / "ucsd-traffic/video/cctv052x2004080516x01638.avi"
    with av.open(path) as container:
        count = sum(1 for _ in container.decode(video=0))
    assert len(read(path, rate=None)) == count
    assert read(path).shape[1:] == (80, 107)
