"""The files of the `paper` model set that are not on Hugging Face."""

from tse_bench import Download

ARCHIVE_URL = (
    "https://drive.usercontent.google.com/download?id=1M4UqK2A2EeHmQ0pCevYqBgaYn3RvklgC&export=download&confirm=t"
)
# Its authors publish no checksum. Three unrelated projects that downloaded it record this one.
SHA256 = "0a7e44050b1235db209181d7cda29ac93487fbb981ec768d3062b3243c49ce98"
EXTRACTORS = ("spk_emb_100", "tfmap_context_100")


def list_wesep_downloads(_split: None) -> list[Download]:
    """Two of the four checkpoints in WeSep's 1 GB archive."""
    archive = Download(
        url=ARCHIVE_URL,
        sha256=SHA256,
        place="wesep",
        members=EXTRACTORS,
        needs=tuple(f"{name}/{file}" for name in EXTRACTORS for file in ("config.yaml", "avg_model.pt")),
        terms="The extractors are the REAL-TSE Challenge's WeSep baselines. Their makers state no licence.",
    )
    return [archive]
