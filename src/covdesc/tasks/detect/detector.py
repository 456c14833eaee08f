"""`Detector`: a template and its options, applied to scenes a strip at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, serial_blas
from covdesc._types import Array, Floats
from covdesc.data.items import listed_items
from covdesc.io.pictures import Pictures, full_size_reader
from covdesc.io.sources import Source, is_path, naming
from covdesc.regions.integral import checked_boxes
from covdesc.tasks.detect.boxes import suppress
from covdesc.tasks.detect.channels import channels_named
from covdesc.tasks.detect.scanning import Tile, tiles
from covdesc.tasks.detect.search import Search
from covdesc.tasks.detect.template import MIN_SIDE, ScaledTemplate

SCALES = tuple(1.15**power for power in range(-4, 5))
THRESHOLD = 1.2
"""The default distance threshold. It suits only the default channels with re-ranking.

docs/accuracy.md says how it was chosen.
"""

_MIN_TEMPLATE_DEVIATION = 0.5 / 255


@dataclass(frozen=True)
class Detection:
    """A match of a template in a scene.

    Attributes
    ----------
    x, y, width, height : int
        The top-left corner and the size of the box, in pixels of the scene as displayed, from 0.
    distance : float
        The affine-invariant distance between the covariances. Smaller is better. With re-ranking,
        it is the mean over the best four of five regions: the whole window and its four halves.

    Examples
    --------
    >>> from skimage import data
    >>> scene = data.camera()
    >>> (match,) = detect(scene[80:170, 180:270], scene, top=1, scales=[1])
    >>> match.x, match.y, match.width, match.height, round(match.distance, 2)
    (180, 80, 90, 90, 0.0)
    """

    x: int
    y: int
    width: int
    height: int
    distance: float


def _pixels(reader: Pictures, source: Source, role: str) -> tuple[Array, str]:
    """A picture's stored values, and its name for error messages."""
    (item,) = listed_items([source])
    with naming(name := item.name if is_path(source) else f"the {role}"):
        return reader.pixels(item.source), name


class Detector:
    r"""Find one template in any number of scenes, by region covariance.

    A sliding window at each scale is compared with the template by the affine-invariant distance
    :math:`\sqrt{\sum_i \log^2 \lambda_i}`, where :math:`\lambda_i` are the generalised eigenvalues
    of their covariances. With neither `top` nor `threshold`, the threshold is 1.2.

    Parameters
    ----------
    template : path, PIL.Image.Image or ndarray
        The picture to find.
    box : array_like of shape (4,), optional
        The x, y, width and height at which to cut the template from a larger picture.
    threshold : float, optional
        Report all matches within this distance.
    top : int, optional
        Report at most this many matches. Without `threshold`, their distance is not limited.
    scales : sequence of float, optional
        The factors by which to resize the template. By default nine, 15% apart, around 1.
    stride : int, optional
        Pixels between windows. By default it suits their size, and the best are refined to a pixel.
    rerank : bool, default True
        Whether to re-rank the best 1000 windows, on the whole window and its four halves.
    overlap : float, default 0.3
        For non-maximum suppression: the largest intersection of two matches, as a fraction of the
        smaller one's area.
    channels : {"robust", "tuzel", "tsai"}, default "robust"
        The features of each pixel.
    settings : dict, optional
        As for `read_image`. Scenes are taken to have the depth and range of the template's picture.

    Raises
    ------
    InputError
        If an option is invalid, or the template is flat, tiny or unreadable.

    References
    ----------
    Tuzel, Porikli and Meer (2006), Region Covariance: A Fast Descriptor for Detection and
    Classification.

    Examples
    --------
    >>> from skimage import data
    >>> detector = Detector(data.camera(), box=(180, 80, 90, 90), top=1)
    >>> [(match.x, match.y) for match in detector.find(data.camera()[50:])]
    [(180, 30)]
    """

    def __init__(
        self,
        template: Source,
        *,
        box: ArrayLike | None = None,
        threshold: float | None = None,
        top: int | None = None,
        scales: Sequence[float] | None = None,
        stride: int | None = None,
        rerank: bool = True,
        overlap: float = 0.3,
        channels: str = "robust",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        scales = sorted(set(SCALES if scales is None else np.ravel(scales).tolist()))
        if not (scales and all(0 < scale <= 100 for scale in scales)):
            raise InputError("scales must be above 0 and at most 100")
        if any(n is not None and (n < 1 or n % 1) for n in (top, stride)):
            raise InputError("top and stride must be whole numbers from 1")
        if threshold is not None and not threshold >= 0:
            raise InputError("the threshold must be 0 or more")
        if not 0 <= overlap <= 1:
            raise InputError("overlap must be from 0 to 1")
        self._channels = channels_named(channels)
        if threshold is None and top is None:
            if channels != "robust" or not rerank:
                raise InputError(
                    "the default threshold suits only the default search; give a threshold or top"
                )
            threshold = THRESHOLD
        limit = np.inf if threshold is None else threshold
        self._search = Search(limit, top and int(top), stride and int(stride), rerank, overlap)
        pixels, name = _pixels(reader := full_size_reader(settings), template, "template")
        self._reader = reader.suited_to(pixels)
        with naming(name):
            self.picture = _cut_template(self._reader.rgb(pixels), box)
        self._scales = [s for s in scales if round(min(self.picture.shape[:2]) * s) >= MIN_SIDE]
        if not self._scales:
            raise InputError(f"the template is under {MIN_SIDE} pixels on a side at every scale")
        self._templates: dict[float, ScaledTemplate] = {}

    def read(self, scene: Source) -> Floats:
        """Read a scene with the detector's settings.

        Parameters
        ----------
        scene : path, PIL.Image.Image or ndarray
            The picture to read.

        Returns
        -------
        ndarray of shape (height, width, 3)
            RGB in float32, as `find` searches it.

        Raises
        ------
        MediaError
            If the scene cannot be read.

        Examples
        --------
        >>> from skimage import data
        >>> Detector(data.camera()[80:170, 180:270]).read(data.coins()).shape
        (303, 384, 3)
        """
        pixels, name = _pixels(self._reader, scene, "scene")
        with naming(name):
            return self._reader.rgb(pixels)

    def _templates_that_fit(self, scene: Floats) -> list[ScaledTemplate]:
        sides = np.array(self.picture.shape[:2])
        scales = [s for s in self._scales if (np.rint(sides * s) <= scene.shape[:2]).all()]
        if not scales:
            raise InputError(
                f"the template ({sides[1]}x{sides[0]}) is larger than the scene "
                f"({scene.shape[1]}x{scene.shape[0]}) at every scale"
            )
        for scale in (s for s in scales if s not in self._templates):
            self._templates[scale] = ScaledTemplate(self.picture, scale, self._channels)
        return [self._templates[scale] for scale in scales]

    def find(self, scene: Source) -> list[Detection]:
        """Search one scene.

        Parameters
        ----------
        scene : path, PIL.Image.Image or ndarray
            The picture to search.

        Returns
        -------
        list of Detection
            The best first.

        Raises
        ------
        InputError
            If the scene is unreadable, or smaller than the template at every scale.

        Examples
        --------
        >>> from skimage import data
        >>> detector = Detector(data.camera()[80:170, 180:270], scales=[1])
        >>> len(detector.find(data.camera())), len(detector.find(data.grass()))
        (1, 0)
        """
        picture = self.read(scene)
        with serial_blas:
            templates, boxes, distances = self._templates_that_fit(picture), [], []
            tallest, stride = templates[-1].height, self._search.stride or 1
            for top, feature_map in self._channels.strips(picture, tallest, stride):
                found = self._search(feature_map, templates)
                boxes.append(found[0] + (0, top, 0, 0))
                distances.append(found[1])
                del feature_map
        box, distance = np.concatenate(boxes), np.concatenate(distances)
        kept = suppress(box, distance, self._search.overlap, self._search.top)
        return [Detection(*box[row].tolist(), float(distance[row])) for row in kept]  # type: ignore[call-arg]

    def distance_map(self, scene: Source, *, match: Detection | None = None) -> Floats:
        """Compute the template's distance to the window centred on each point.

        Parameters
        ----------
        scene : path, PIL.Image.Image or ndarray
            The picture to search.
        match : Detection, optional
            Use windows of its size. By default, of the template's.

        Returns
        -------
        ndarray of shape (rows, columns)
            It covers the scene in at most 400 steps a side. It is NaN near the edge, where the
            window does not fit.

        Raises
        ------
        InputError
            If the scene is unreadable, or smaller than the template at every scale.

        Examples
        --------
        >>> from skimage import data
        >>> scene = data.camera()[:200, 100:400]
        >>> distances = Detector(scene, box=(80, 80, 90, 90)).distance_map(scene)
        >>> distances.shape, np.argwhere(distances == np.nanmin(distances)).tolist()
        ((200, 300), [[125, 125]])
        """
        picture = self.read(scene)
        wanted = (match.height, match.width) if match else self.picture.shape[:2]
        with serial_blas:
            template = min(
                self._templates_that_fit(picture),
                key=lambda t: abs(t.height - wanted[0]) + abs(t.width - wanted[1]),
            )
            stride = -(-max(picture.shape[:2]) // 400)
            out = np.full([-(-side // stride) for side in picture.shape[:2]], np.nan)
            inner = out[template.height // 2 // stride :, template.width // 2 // stride :]
            for top, feature_map in self._channels.strips(picture, template.height, stride):
                fill = partial(
                    Tile.write_distances, feature_map=feature_map, out=inner[top // stride :]
                )
                for_each(fill, tiles(template, feature_map.shape, stride))
        return out


def _cut_template(picture: Floats, box: ArrayLike | None) -> Floats:
    if box is not None:
        if np.ndim(box) != 1:
            raise InputError("a box is four whole numbers: x, y, width and height")
        x, y, width, height = checked_boxes(box, *picture.shape[:2])
        picture = picture[y : y + height, x : x + width].copy()
    if picture.std(axis=(0, 1), dtype=np.float64).max() < _MIN_TEMPLATE_DEVIATION:
        raise InputError("the template is flat: it has no texture or edges to look for")
    return picture


def detect(template: Source, scene: Source, **options: Any) -> list[Detection]:
    """Find a template in a scene.

    Parameters
    ----------
    template, scene : path, PIL.Image.Image or ndarray
        The picture to find, and the picture to search.
    **options
        Those of `Detector`.

    Returns
    -------
    list of Detection
        The best first. By default it holds only matches within a distance of 1.2.

    Raises
    ------
    InputError
        If an option is invalid, a picture is unreadable, or the template is flat or does not fit
        in the scene at any scale.

    References
    ----------
    Tuzel, Porikli and Meer (2006), Region Covariance: A Fast Descriptor for Detection and
    Classification.

    Examples
    --------
    >>> from skimage import data
    >>> match = detect(data.camera()[80:170, 180:270], data.camera())[0]
    >>> match.x, match.y
    (180, 80)
    """
    return Detector(template, **options).find(scene)
