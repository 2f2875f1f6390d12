"""What the Verify page judges, and when it holds its verdict back."""

import io
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pytest

from normviz import LayerNorm, ui
from normviz.ui.tools.verify_files import gather

X = np.random.default_rng(0).normal(size=(6, 20)).astype(np.float32)


def uploaded(name, content):
    if isinstance(content, np.ndarray):
        np.save(file := io.BytesIO(), content)
        content = file.getvalue()
    return SimpleNamespace(name=name, file_id=uuid4().hex, getvalue=lambda: content)


@pytest.fixture
def bring(monkeypatch):
    def bring(contents):
        given = [uploaded(*item) for item in contents.items()]
        monkeypatch.setattr(ui, "upload", lambda *args, **options: given)

    return bring


@pytest.mark.parametrize(
    ("name", "content", "is_tensor"),
    [
        ("output_notes.md", b"y = [1, 2, 3]", False),
        ("layer_norm.cl", b"const float w[2] = {1, 2};", False),
        ("kernel.c", b"for (int i = 0; i < n; i++)\n  y[i] = x[i] - mean;\n", False),
        ("README.txt", b"Run 2\nBuilt with clang 18, on the second board.\n", False),
        ("Makefile", b"all:\n\tcc -O2 kernel.c\n", False),
        (".DS_Store", b"\0\0\0\1Bud1", False),
        ("weight.txt", b"Segmentation fault", True),
        ("a.txt", b"# a long comment on where these numbers came from\n1.5 nan -2e-3\n", True),
        ("a.csv", b"name,value\nfirst,1\nsecond,2\n", True),
        ("a.h", b"const float w[2] = {1, 2};", True),
        ("a.f32", X.tobytes(), True),
        ("a.pt", b"\x80\x02 a pickle, which gets advice", True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_what_is_plainly_no_tensor_is_left_out_and_it_is_named(name, content, is_tensor):
    used, notes = gather([uploaded(name, content)], "")
    assert (len(used), name in "".join(notes)) == (is_tensor, not is_tensor)


def test_notes_do_not_block_a_verdict_but_an_unchosen_op_does(draw, bring):
    y = LayerNorm().forward(X, backend="reference")["y"].astype(X.dtype)
    bring({"x.npy": X, "y.npy": y, "notes.md": b"# Tuesday"})
    page = draw("verify", source="files")
    assert "until you choose the op" in page.text and not page.app.success and not page.app.error
    page = draw("verify", source="files", op="layer_norm")
    assert page.app.success and "Left out, as holding no tensor: notes.md" in page.warnings


def test_a_typed_shape_or_type_that_no_file_takes_is_named_beside_the_verdict(draw, bring):
    y = LayerNorm().forward(X, backend="reference")["y"].astype(X.dtype)
    bring({"x.npy": X, "y.bin": y.tobytes()})
    page = draw("verify", source="files", op="layer_norm", shape="12,10", dtypes="y=float32")
    assert page.app.success and "changed nothing: shape 12,10." in page.warnings
    assert not draw("verify", source="files", op="layer_norm", dtypes="y=float32").warnings


def test_a_released_link_that_names_no_op_means_layer_norm(draw):
    page = draw("verify", v=1, eps=0.001)
    assert page.address == {"v": "1", "source": "files", "op": "layer_norm", "eps": "0.001"}
    assert not page.warnings and not draw("verify", utm_source="mail").address


def test_what_was_left_out_under_the_wrong_op_comes_back_under_the_right_one(draw, bring):
    x, weight = X.reshape(2, 3, 20), X[0]
    y = LayerNorm().forward(x, weight=weight, backend="reference")["y"].astype(X.dtype)
    bring({"x.npy": x, "weight.npy": weight, "y.npy": y})
    app = draw("verify", source="files", op="max_pool").app
    next(button for button in app.button if "Leave out" in button.label).click().run()
    assert "until kernel has been chosen" in app.info[0].value
    app.selectbox(key="verify--op").set_value("layer_norm").run()
    assert app.success and not app.warning
