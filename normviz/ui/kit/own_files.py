"""A visitor's files, kept for their session. An uploader forgets them once it leaves the page."""

import secrets
from typing import Any

import streamlit as st
from streamlit.typing import UploadedFile

from normviz.ui.kit import policy
from normviz.ui.kit.escaping import plain


def upload(label: str, key: str, **options: Any) -> Any:
    """`st.file_uploader`, within the host's limit on size."""
    most = policy.current.upload_megabytes
    # A tab outlasts its session when the server restarts. Under the old key, its uploader would
    # go on listing files that the server no longer has.
    session = st.session_state.setdefault("upload-session", secrets.token_hex(4))
    return st.container(key=f"upload-{key}").file_uploader(
        label, key=f"files-{key}-{session}", max_upload_size=most, **options
    )


def own_files(
    label: str, key: str, kind: str, *, several: bool = False, help: str | None = None
) -> list[UploadedFile]:
    """The files in an uploader, and those that it or another of its `kind` held before.

    With `several`, a new file joins the others, or replaces one of its name. Without, it replaces
    the one that there was.
    """
    kept: dict[str, UploadedFile] = st.session_state.setdefault(f"own-{kind}", {})
    before = f"own-{kind}-in-{key}"

    def forget_last_choice() -> None:
        """Whatever the visitor has not taken out of the uploader is kept again below."""
        for name in st.session_state.get(before, ()) if several else list(kept):
            kept.pop(name, None)

    chosen = upload(
        label, key, accept_multiple_files=several, help=help, on_change=forget_last_choice
    )
    chosen = chosen if isinstance(chosen, list) else [chosen] if chosen else []
    st.session_state[before] = [file.name for file in chosen]
    if chosen and not several:
        if not kept:
            kept[chosen[0].name] = chosen[0]
        return [chosen[0]]
    kept |= {file.name: file for file in chosen}
    if earlier := [name for name in kept if name not in st.session_state[before]]:
        st.caption(f"Still using {plain(', '.join(earlier))}.")
        st.button("Forget", key=f"forget-{key}", on_click=_forget, args=(kept, earlier))
    return list(kept.values())


def _forget(kept: dict[str, UploadedFile], names: list[str]) -> None:
    for name in names:
        kept.pop(name, None)
