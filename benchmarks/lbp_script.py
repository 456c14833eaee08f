"""What a user would write instead, with scikit-image and scikit-learn: LBP and colour in an SVM.

python benchmarks/lbp_script.py train|evaluate|predict|embed FOLDER MODEL
"""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.feature import local_binary_pattern


def lbp_and_colour(path):
    """Uniform, rotation-invariant LBP at three radii, and a 4x4x4 colour histogram."""
    with Image.open(path) as image:
        rgb, grey = np.asarray(image.convert("RGB")), np.asarray(image.convert("RGB").convert("L"))
    patterns = ((local_binary_pattern(grey, 8 * r, r, "uniform"), 8 * r + 2) for r in (1, 2, 3))
    counts = [np.bincount(codes.astype(int).ravel(), minlength=bins) for codes, bins in patterns]
    counts.append(np.bincount((rgb // 64 @ [16, 4, 1]).ravel(), minlength=64))
    return np.concatenate([c / c.sum() for c in counts])


def main(command, folder, model):
    paths = sorted(Path(folder).rglob("*.jpg"))
    with ThreadPoolExecutor() as pool:
        x = np.sqrt(list(pool.map(lbp_and_colour, paths)))
    if command == "embed":
        np.savez(model, vectors=x)
        return
    if command == "predict":
        print(pickle.loads(Path(model).read_bytes()).predict(x))
        return
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.svm import SVC

    search = GridSearchCV(SVC(), {"C": [1, 10, 100]}, cv=3)
    labels = [path.parent.name for path in paths]
    if command == "train":
        Path(model).write_bytes(pickle.dumps(search.fit(x, labels)))
    else:
        print(cross_val_score(search, x, labels))


if __name__ == "__main__":
    main(*sys.argv[1:])
