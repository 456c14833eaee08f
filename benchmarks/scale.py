"""Time and peak memory of large jobs, each in its own process: python -m benchmarks.scale JOB...

Jobs: scene, clip, evlad-fmd, evlad-kth2a, many.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks.timing import data_folder, on_all_cores
from tests import samples


def measure(name, *words):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "covdesc", *map(str, words)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(
        f"| {name} | {time.perf_counter() - start:.1f} s | {usage.ru_maxrss / 2**20:.2f} GB |",
        flush=True,
    )


def _photographs():
    return sorted(data_folder("fmd").rglob("*.jpg"))


def scene(place):
    mosaic = Image.new("RGB", (6000, 4000))
    for (row, column), path in zip(np.ndindex(11, 12), _photographs()[::7], strict=False):
        mosaic.paste(Image.open(path), (512 * column, 384 * row))
    mosaic.save(place / "scene.jpg", quality=92)
    mosaic.crop((3200, 2400, 3296, 2480)).save(place / "template.png")
    del mosaic
    measure(
        "`detect`, 96x80 in 24 megapixels", "detect", place / "template.png", place / "scene.jpg"
    )


def clip(place):
    for i, (frames, label) in enumerate(zip(*samples.drifts(2), strict=True)):
        samples.write_clip(
            place / "clips" / label / f"{i}.mp4", frames.repeat(4, 1).repeat(4, 2), 30
        )
    measure("`train`, 4 small clips", "train", place / "clips", "-o", place / "m")
    ground = np.asarray(Image.open(_photographs()[0]).convert("L").resize((2400, 1080)))
    samples.write_clip(
        place / "second.mp4", [ground[:, 8 * t : 8 * t + 1920] for t in range(30)], 30, crf="23"
    )
    for minutes in 1, 10:
        with av.open(str(place / "long.mp4"), "w") as out:
            for second in range(60 * minutes):
                with av.open(str(place / "second.mp4")) as source:
                    stream = (
                        out.streams[0]
                        if second
                        else out.add_stream_from_template(source.streams[0])
                    )
                    for packet in (p for p in source.demux() if p.dts is not None):
                        shift = int(second / packet.time_base)
                        packet.pts, packet.dts, packet.stream = (
                            packet.pts + shift,
                            packet.dts + shift,
                            stream,
                        )
                        out.mux(packet)
        measure(
            f"`predict`, {minutes} min of 1080p at 30 a second",
            "predict",
            place / "m",
            place / "long.mp4",
        )


def evlad_fmd(place):
    measure(
        "`train --recipe evlad`, FMD",
        "train",
        data_folder("fmd") / "image",
        "-o",
        place / "m",
        "-r",
        "evlad",
    )


def evlad_kth2a(place):
    folder = data_folder("kth-tips2-a") / "KTH-TIPS2-a"
    measure(
        "`train --recipe evlad`, KTH-TIPS2-a", "train", folder, "-o", place / "m", "-r", "evlad"
    )


def many(place):
    def cut(numbered):
        number, path = numbered
        picture, rng = Image.open(path).convert("RGB"), np.random.default_rng(number)
        (folder := place / "many" / path.parent.name).mkdir(parents=True, exist_ok=True)
        for i, (x, y) in enumerate(rng.integers(0, 288, (50, 2)).tolist()):
            picture.crop((x, y, x + 96, y + 96)).save(folder / f"{number}_{i:02}.jpg")

    on_all_cores(cut, list(enumerate(_photographs())))
    words = "train", place / "many", "-o", place / "m", "--quiet"
    for count, chosen in ("5,000", ("--include", "*_?0.jpg")), ("50,000", ()):
        measure(f"`train`, {count} pictures of 96x96", *words, *chosen)
    for count, chosen in ("5,000", ("--include", "*_?0.jpg")), ("50,000", ()):
        measure(
            f"`predict`, {count} of them", "predict", place / "m", place / "many", "-q", *chosen
        )


if __name__ == "__main__":
    for job in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            globals()[job.replace("-", "_")](Path(folder))
