from typing import Annotated, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from triton_rag.settings.table import Gpus, SettingsTable


def _extension(text: str) -> str:
    name = text.strip().lower().removeprefix("*").removeprefix(".")
    if not name or any(sign in name for sign in "./*, "):
        raise ValueError(f'{text!r} is not one extension; write a list such as ["py", "json"]')
    return name


Extension = Annotated[str, AfterValidator(_extension)]


class DocumentSettings(SettingsTable):
    # Of a file, or of one record in a JSON Lines file.
    max_file_mb: PositiveInt = 512
    # Of the XML inside an Office file, and of the text extracted from any file.
    max_unpacked_mb: PositiveInt = 1024
    parse_seconds: PositiveFloat = Field(600, le=86_400)
    # Whether a symbolic link that leads out of the sources is followed.
    follow_links: bool = False
    # For each of rclone's remotes: our groups for some of the drive's own.
    drive_groups: dict[str, dict[str, tuple[str, ...]]] = Field(default_factory=dict)
    ocr: bool = True
    # Index what a file holds but does not show, such as hidden rows, sheets, slides and text.
    include_hidden: bool = False
    # More types to read as they are written, such as source code, JSON and XML. Those may hold secrets.
    source_extensions: tuple[Extension, ...] = ()
    # Of a table with more rows, only the first are embedded. Keywords and queries find the rest.
    embedded_table_rows: PositiveInt = 10_000
    # The size to aim for. The encoder's own limit applies where it is lower.
    passage_tokens: int = Field(220, ge=16)
    # The most that a passage repeats from the one before, when a paragraph has to be split.
    # Never more than half a passage.
    overlap_tokens: NonNegativeInt = 48
    # The encoder's, for OCR. Private, since the device has no bearing on what a file yields.
    _gpus: Gpus = ()

    @property
    def gpus(self) -> Gpus:
        return self._gpus

    def on(self, gpus: Gpus) -> Self:
        copy = self.model_copy()
        copy._gpus = gpus
        return copy

    def __hash__(self) -> int:
        # `drive_groups` is a dict, and Ray's workers cache by these settings.
        return hash(self.model_dump_json())
