"""Each stage of the pipeline as a scikit-learn estimator.

`Covariances` turns pictures or clips into sets of SPD matrices. The encoders take a list of such
sets, each of shape (n, d, d), wherever they came from, and return a vector for each.
"""

from covdesc.features.dense_sift import dense_sift
from covdesc.stages._clustering import SPDKMeans
from covdesc.stages._covariances import Covariances
from covdesc.stages._encoders import EVLAD, BagOfWords, IntrinsicVLAD, LogEuclideanVLAD
from covdesc.stages._svm import CalibratedSVM

__all__ = [
    "EVLAD",
    "BagOfWords",
    "CalibratedSVM",
    "Covariances",
    "IntrinsicVLAD",
    "LogEuclideanVLAD",
    "SPDKMeans",
    "dense_sift",
]
