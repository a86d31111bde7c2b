"""A damaged receipt is an error. Taken for an empty one, it would lose what uninstall must put back."""

import pytest

from ccbridge.core.errors import CcbError
from ccbridge.install.receipt import load_receipt
from ccbridge.places import make_project_home


@pytest.mark.parametrize("text", ["{}", "[]", "{", '{"entries": []}', '{"format": "1"}'])
def test_a_receipt_without_its_format_is_damaged(tmp_path, text):
    (make_project_home(tmp_path) / "receipt.json").write_text(text)
    with pytest.raises(CcbError, match=r"is damaged.*ccb init"):
        load_receipt(tmp_path)
