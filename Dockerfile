# A workshop that stays up. See "Hosting it for good" in docs/workshop.md.
FROM python:3.12-slim

# Oclgrind finds races in the Lab.
RUN apt-get update \
    && apt-get install -y --no-install-recommends oclgrind \
    && rm -rf /var/lib/apt/lists/*
COPY . /src
RUN pip install --no-cache-dir /src && useradd --create-home normviz

USER normviz
WORKDIR /home/normviz
# What this compiles stays in the image.
RUN normviz doctor
# Made here, so that a volume mounted on it belongs to this user.
RUN mkdir -m 700 data
ENV NORMVIZ_DATA_DIR=/home/normviz/data

ENV PYTHONUNBUFFERED=1
EXPOSE 8501
ENTRYPOINT ["normviz", "workshop", "--address", "0.0.0.0", "--port", "8501", "--open-answers"]
CMD ["--url", "http://localhost:8501"]
