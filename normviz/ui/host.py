"""Who the app serves. By default that is one person; a workshop puts its own Host in place."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from normviz.ui.page import Page
    from normviz.ui.questions import Question


class Host:
    """Every method is called from the visitor's own session, so it may use Streamlit."""

    upload_megabytes = 1024
    most_cells = 2**23  # in one array that a page draws
    most_verified_cells = 2**27  # in one of a port's arrays: 512 MB of float32

    def limited(self) -> bool:
        """Is this visitor one of many? Then offer only what takes a second or two."""
        return False

    def turn(self, what: str) -> AbstractContextManager[None]:
        """Do long work, such as "A timing run", inside this. It may raise InputError to refuse."""
        return nullcontext()

    def pace(self) -> AbstractContextManager[None]:
        """Every step is drawn inside this."""
        return nullcontext()

    def on_page(self, page: "Page") -> None:
        """A page is about to be drawn in full."""

    def reveals(self, question: "Question", option: int | None) -> bool:
        """May the answer be shown? This is called just below the question, and may draw there."""
        return option is not None


current = Host()
