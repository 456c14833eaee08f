import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from covdesc import CovdescError, read_dataset
from covdesc.data.tables import unescape, write_row

CLEAN = "path,label,group\na/1.png,007,x\na/é.png,NA,y\n"


def read(tmp_path, content):
    (path := tmp_path / "m.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_dataset(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("path,label,group", "File Name,Class,group"),
        CLEAN.replace("path,label,group", "image_path,category,group"),
        "Tiles, batch 7,,\n,,\n"
        + CLEAN.replace("path,label", " Path ,LABEL").replace("x\n", "x\n\n,,\n"),
        'notes,group,"label",path\n"a, b\nc",x,"007",a/1.png\n,y,NA,a/é.png,,',
    ],
)
def test_a_manifest_as_spreadsheets_save_it(tmp_path, text):
    data = read(tmp_path, text)
    assert [item.source for item in data.items] == [tmp_path / "a/1.png", tmp_path / "a/é.png"]
    assert (data.labels.tolist(), data.groups.tolist()) == (["007", "NA"], ["x", "y"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        ("where,what\na.png,x\n", "needs a header"),
        ("file,image,class\na.png,b.png,x\n", "'file' and 'image'; name one of them 'path'"),
        ("path,label\na.png,x\nb.png,#N/A\n", "line 3: the label is #N/A"),
        ("path;label\na;0,13\nb;2,7\nc;1,91\n", "look like measurements"),
        ("path,label\n", "lists no files"),
        ("path,label\na.png,x\nb.png,\n", "line 3: the label is empty"),
        ("path,label\na,b.png,x\n", "line 2: more cells"),
        ('path,label\na.png,"x\nb.png,y\n', "unclosed quote"),
        ("path,label,Label\na.png,x,y\n", "twice"),
    ],
)
def test_an_ambiguous_manifest_gets_its_cause(tmp_path, content, message):
    with pytest.raises(CovdescError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("header", ["Groups", "group_id", "Specimen", "Sample ID", "serial no."])
def test_a_synonym_for_group_is_never_ignored(tmp_path, header):
    text = f"path,label,{header}\na,x,1\nb,x,1\nc,y,2\n"
    assert read(tmp_path, text).groups.tolist() == ["1", "1", "2"]


def test_unused_columns_are_named(tmp_path, caplog):
    data = read(tmp_path, "path,label,class,Wafer,sample\na,x,p,1,7\nb,y,q,1,8\n")
    assert (data.labels.tolist(), data.groups) == (["x", "y"], None)
    assert "class, wafer, sample; if one tells specimens apart, name it 'group'" in caplog.text


def test_rows_without_a_group_stand_alone(tmp_path):
    assert len(set(read(tmp_path, "path,label,group\na,x,\nb,x,\nc,y,g\n").groups)) == 3
    assert read(tmp_path, "path,label,group\na,x,\nb,y,\n").groups is None


@given(st.text("=+-@\t\r' ;,\"a1", min_size=1))
def test_written_cells_are_never_formulas_and_read_back(cell):
    write_row(out := io.StringIO(), [cell, "b"])
    ((found, _),) = csv.reader(io.StringIO(out.getvalue(), newline=""))
    assert not found.lstrip(" ").startswith(tuple("=+-@\t\r"))
    assert unescape(found) == cell


@pytest.mark.parametrize(
    ("names", "pattern", "labels", "groups"),
    [
        (["deep_scratch_017.JPG", "=dent_2.jpg"], "{label}_*.jpg", ["=dent", "deep_scratch"], None),
        (["cork/a/1.png", "wool/b/x/2.png"], "{label}/{group}/**", ["cork", "wool"], ["a", "b"]),
    ],
)
def test_the_manifest_command_writes_what_train_reads(
    tmp_path, run, names, pattern, labels, groups
):
    for name in names:
        (path := tmp_path / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(path)
    assert run("manifest", tmp_path / "pictures", pattern, "-o", tmp_path / "m.csv").status == 0
    data = read_dataset(tmp_path / "m.csv")
    assert all(item.source.exists() for item in data.items)
    assert (data.labels.tolist(), None if data.groups is None else data.groups.tolist()) == (
        labels,
        groups,
    )
    assert (
        "--force" in run("manifest", tmp_path / "pictures", pattern, "-o", tmp_path / "m.csv").err
    )
    assert "nothing in" in run("manifest", tmp_path / "pictures", "x{label}").err
