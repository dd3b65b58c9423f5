"""Download URLs and checksums of LibriMix's source data."""

from tse_bench import Download, InputError

from .. import librispeech
from .corpus import WHAM_SPLIT_NAMES, get_local_map_path, get_published_map_path
from .dpccn import get_list_name

LIBRIMIX_URL = "https://raw.githubusercontent.com/JorisCos/LibriMix/b898ca375c03e4039cdb3dbe3dd485aad58ec7d1"
SPEAKERBEAM_URL = "https://raw.githubusercontent.com/BUTSpeechFIT/speakerbeam/91af02cc617afa35fedfbdbf32533012cd0a8672"
DPCCN_URL = "https://raw.githubusercontent.com/jyhan03/icassp22-dataset/078a4f2ada9a85c76d5ceef2d86147e395d3f8b5"
WHAM_URL = "https://my-bucket-a8b4b49c25c811ee9a7e8bba05fa24c7.s3.amazonaws.com"

SHA256 = {
    "libri2mix_dev-clean.csv": "43ad88e65ee8678be73a79920fba1dcf44fa87271ba95a57205707edc0b85f77",
    "libri2mix_dev-clean_info.csv": "66b2578fe495a77ded588e91c7e9b097bfc577a73ece7fd3a8aa9014d78d1fe9",
    "libri2mix_test-clean.csv": "e3d4dc64a03fbbb00ba807a821df2994dbc0c3a9c6fe6a176cfa14949bd8624e",
    "libri2mix_test-clean_info.csv": "74fba1f80fb4ff4679968c26f235f27db7b4dc9101c7f908981ce242307cc8b5",
    "dev/map_mixture2enrollment": "60eda8312bff92bb5b4cdcad20922df5b9f22b0b5dae26244d441f4d7f0d954c",
    "test/map_mixture2enrollment": "ed57375b97e2e82f04692251b9a53084f0d6a6e476cca4f4f809437554052ae6",
    "libri2mix_train-clean-100.csv": "4de1fdee085ed3f0149c42159d7774be427c8a48eeb2e4d6a92fc632022647d5",
    "libri2mix_train-clean-100_info.csv": "dde1785c4b8fa81e067ceb6d22f02af1a85be2bddf6bc9e5c243b91ffe20c319",
    "libri3mix_dev-clean.csv": "28e95cd9fdcc7d5ba91772ee000ad3cdaa7b960f6b2b5051f0ba1e967d56ece6",
    "libri3mix_dev-clean_info.csv": "7e67eb488528b4985558f718a6d9dfcdec2b56a3c6e58108421b445079b24b28",
    "libri3mix_test-clean.csv": "83c7e053c6741b2d6268a4b03ca8344c5a23c51ea5560450baeed574fd59cbb8",
    "libri3mix_test-clean_info.csv": "772ef91d06e6bd78d2af8dff62cb742cda3350bc3cd166718b33400ce6e0dab0",
    "libri3mix_train-clean-100.csv": "13d51d25b58d4d223a8797b3c5fc3f5c4a2b62112d5cf47d523def361431dffa",
    "libri3mix_train-clean-100_info.csv": "d912c75f177db94e9f86699f8e2571df67b5591d8dbcd4498a42c23fae1670c8",
    "libri3mix/dev/map_mixture2enrollment": "5fafe55106465216eb41b8325c816c29349b4a7ccbba2376a7dfb09f978ebd1a",
    "libri3mix/test/map_mixture2enrollment": "175c34f78e4a85f9d20c0f0917666f9d4b07b4c27af26f04918f0250b79d93f3",
    "cv_aux.lst": "edd511c705c9b83d92194387ea51d4064dc40048c89a1fdc7191151812cd3a5a",
    "tt_aux.lst": "32a7c021058b236d1ca90f2ee95a0e85603ea87cfaa21c2673a0a69535a632b5",
}


def list_speech_downloads(split: str, talker_count: int = 2) -> list[Download]:
    """Return the downloads of the lists, enrollment map and speech of `split`, for `talker_count` talkers."""
    downloads = _list_metadata_downloads(split, talker_count)
    if split != "train":  # training has no enrollment map
        downloads.append(
            Download(
                url=f"{SPEAKERBEAM_URL}/{get_published_map_path(talker_count, split)}",
                sha256=SHA256[get_local_map_path(talker_count, split)],
                place=get_local_map_path(talker_count, split),
                terms="The enrollment map is SpeakerBeam's (BUT and NTT), under a licence for internal evaluation "
                f"only. It may not be redistributed, and using it means accepting {SPEAKERBEAM_URL}/LICENSE.txt",
            )
        )
    return [*downloads, librispeech.get_download(split)]


def list_three_talker_downloads(split: str) -> list[Download]:
    """Return the downloads of Libri3Mix for `split`."""
    return list_speech_downloads(split, 3)


def list_noisy_downloads(split: str) -> list[Download]:
    """Return the downloads of Libri2Mix and WHAM! for `split`."""
    return [*list_speech_downloads(split), _get_noise_download(split)]


def list_dpccn_clean_downloads(split: str) -> list[Download]:
    """Return the downloads of Libri2Mix for `split`, with DPCCN's list in place of SpeakerBeam's map."""
    if split == "train":
        raise InputError("split must be 'dev' or 'test' for DPCCN's list, got 'train'.")
    name = get_list_name(split)
    enrollment_list = Download(
        url=f"{DPCCN_URL}/lst/libri2mix/{name}",
        sha256=SHA256[name],
        place=f"dpccn/{name}",
        terms="The enrollment list is by DPCCN's authors, under the Apache License 2.0.",
    )
    return [*_list_metadata_downloads(split, 2), enrollment_list, librispeech.get_download(split)]


def list_dpccn_noisy_downloads(split: str) -> list[Download]:
    """Return the downloads of Libri2Mix, DPCCN's list and WHAM! for `split`."""
    return [*list_dpccn_clean_downloads(split), _get_noise_download(split)]


def _list_metadata_downloads(split: str, talker_count: int) -> list[Download]:
    stem = f"libri{talker_count}mix_{librispeech.get_subset_name(split)}"
    return [
        Download(
            url=f"{LIBRIMIX_URL}/metadata/Libri{talker_count}Mix/{name}",
            sha256=SHA256[name],
            place=name,
            terms=f"The Libri{talker_count}Mix lists are LibriMix's, under the MIT licence.",
        )
        for name in (f"{stem}.csv", f"{stem}_info.csv")
    ]


def _get_noise_download(split: str) -> Download:
    """WHAM! is one 18 GB archive, so the noise of DEV and TEST is always extracted. It has no known checksum."""
    return Download(
        url=f"{WHAM_URL}/wham_noise.zip",
        sha256=None,
        place="wham_noise",
        members=("cv", "tt", "tr") if split == "train" else ("cv", "tt"),
        needs=(WHAM_SPLIT_NAMES[split],),
        terms="WHAM! noise is by Wichern and others, under CC BY-NC 4.0: for non-commercial use only.",
    )
