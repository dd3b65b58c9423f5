"""Download URLs and checksums of SparseLibriMix's source data."""

from tse_bench import Download, InputError

from .. import librispeech
from ..librimix.corpus import MAP_FILE_NAME
from .corpus import CORPUS_DIRECTORY, LISTS

SPARSE_LIBRIMIX_URL = (
    "https://raw.githubusercontent.com/popcornell/SparseLibriMix/c2703b585f783e51078dbc4de29f9c73354b6c86"
)
TS_SUPERB_URL = "https://raw.githubusercontent.com/BUTSpeechFIT/TS_SUPERB/a83a78eade3d7f66aa9414d639dd8ee24c914acf"

SHA256 = {
    "sparse_2_0/metadata.json": "814e78c72150a6a93d8120531a1d67015d2d710e8fff0ab92067d5977b88b6ec",
    "sparse_2_0.2/metadata.json": "53f917012b56081850c9e0938ec51948edc358e23f632814272ad1ce8a9aa43a",
    "sparse_2_0.4/metadata.json": "0a14ea4412067e7b89fe6b5364c8cbd2ba3fed1f8e83536d42bc9122882b1718",
    "sparse_2_0.6/metadata.json": "7cb57c9830166139f6458110de5797ec9cb816e95a572a149514ce7f5073e6a5",
    "sparse_2_0.8/metadata.json": "4f2a5608452dccad9b85683988ac53ce5d6703f0346b009a3467b5fa3ac28606",
    "sparse_2_1/metadata.json": "dffa7ebe181e12217b30f880212e49d4c1a781c46a6023e24e4a0b966b6235e5",
    "dev/metadata.json.tar.gz": "156fd8f1a5f304403c6b5b68f07475259858f37fe0151a92f60bd7eccfeaa1ce",
    "dev/map_mixture2enrollment": "387bbdf5800aa754b8f7540f8d304a47e5dd741ec343aad91e88a0c16af69eec",
    "test/map_mixture2enrollment": "9872881f52c346414ade70e4ea002f77e9b7f3cd32060f753dbeeeddbdab69ce",
}


def list_downloads(split: str) -> list[Download]:
    """Return the downloads of the lists, the enrollment map and the speech of `split`."""
    if split not in LISTS:
        raise InputError(f"The suite 'sparse-librimix' has only the splits dev and test, got split={split!r}.")
    if split == "test":
        lists = [
            Download(
                url=f"{SPARSE_LIBRIMIX_URL}/metadata/{name}",
                sha256=SHA256[name],
                place=f"{CORPUS_DIRECTORY}/{name}",
                terms="The TEST lists are SparseLibriMix's, under the MIT licence.",
            )
            for name in LISTS[split]
        ]
    else:
        lists = [_build_ts_superb_download(f"{name}.tar.gz", name, ("metadata.json",)) for name in LISTS[split]]
    return [
        *lists,
        _build_ts_superb_download(f"{split}/{MAP_FILE_NAME}", f"{split}/{MAP_FILE_NAME}"),
        librispeech.get_download(split),
    ]


def _build_ts_superb_download(name: str, relative_path: str, members: tuple[str, ...] = ()) -> Download:
    return Download(
        url=f"{TS_SUPERB_URL}/local/sparselibrimix/metadata/{name}",
        sha256=SHA256[name],
        place=f"{CORPUS_DIRECTORY}/{relative_path}",
        members=members,
        terms="The enrollment maps and the DEV list are TS-SUPERB's (BUT and NTT), under a licence for internal "
        f"evaluation only. They may not be redistributed, and using them means accepting {TS_SUPERB_URL}/LICENSE.NTT",
    )
