"""Small pictures and clips, made up or cut from photographs, the same on every run."""

import av
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

GRAINS = {"fine": (0.6, 0.6), "coarse": (2.5, 2.5), "streaked": (0.6, 5.0)}


def surface(label, seed, shape=(48, 56)):
    """uint8 RGB noise with the grain of a class."""
    rng = np.random.RandomState([seed, len(label)])
    noise = gaussian_filter(rng.standard_normal((*shape, 3)), (*GRAINS[label], 1.5), mode="wrap")
    return (128 + 35 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def surfaces(each, start=0, labels=tuple(GRAINS)):
    pairs = [(surface(label, start + i), label) for label in labels for i in range(each)]
    return [picture for picture, _ in pairs], np.array([label for _, label in pairs])


def photographs(each, start=0, side=96):
    """Tiles of scikit-image's brick, grass and gravel that do not overlap."""
    names, across = ("brick", "grass", "gravel"), 512 // side
    corners = [side * np.array(divmod(start + i, across)) for i in range(each)]
    tiles = [
        getattr(data, name)()[y : y + side, x : x + side] for name in names for y, x in corners
    ]
    return tiles, np.repeat(names, each)


def rotated(path, angle):
    """The central square of a picture file that any rotation leaves whole."""
    with Image.open(path) as image:
        half, x, y = min(image.size) // 3, image.width // 2, image.height // 2
        turned = image.rotate(angle, Image.Resampling.BICUBIC)
    return np.asarray(turned.crop((x - half, y - half, x + half, y + half)))


def write_surfaces(root, each=6, start=0, suffix=".png"):
    for i, (picture, label) in enumerate(zip(*surfaces(each, start), strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(root / label / f"{i:02}{suffix}")
    return root


def drifting(speed, seed, frames=20, side=24):
    """A uint8 clip of a surface that moves `speed` pixels a frame."""
    ground = surface("coarse", seed, (side, side + 200))[..., 0]
    return np.array([np.roll(ground, round(speed * t), axis=1)[:, :side] for t in range(frames)])


def drifts(each, start=0):
    pairs = [
        (drifting(speed, start + 10 * speed + i), f"speed {speed}")
        for speed in (0, 2)
        for i in range(each)
    ]
    return [clip for clip, _ in pairs], np.array([label for _, label in pairs])


def write_clip(path, frames, rate=10, codec=None, turn=None, crf="4", **options):
    codecs = {".webm": "libvpx-vp9", ".avi": "mpeg4", ".gif": "gif"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=options) as container:
        codec = codec or codecs.get(path.suffix, "libx264")
        quality = {"crf": crf} if codec.startswith("lib") else {}
        stream = container.add_stream(codec, rate, options=quality)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = "gray" if path.suffix == ".gif" else "yuv420p"
        stream.codec_context.bit_rate = 4_000_000
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for frame in frames:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "gray"))
            )
        container.mux(stream.encode())
    return path


def write_deep_clip(path, frames, layout="gray16le"):
    """A lossless clip of uint16 frames."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25)
        (stream.codec_context.height, stream.codec_context.width) = frames[0].shape
        stream.codec_context.pix_fmt = layout
        for frame in frames:
            pixels = np.ascontiguousarray(frame)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray16le")))
        container.mux(stream.encode())
    return path
