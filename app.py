"""The app, for `streamlit run app.py`. Each file in pages/ is one of its pages."""

import streamlit as st

from normviz.ui import server, site

app = st.App(site.main, middleware=server.MIDDLEWARE, lifespan=server.lifespan)
