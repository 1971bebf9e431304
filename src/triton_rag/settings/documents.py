from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from triton_rag.settings.table import SettingsTable


class DocumentSettings(SettingsTable):
    # Of a file, or of one record in a JSON Lines file.
    max_file_mb: PositiveInt = 512
    # Of the XML inside an Office file, and of the text extracted from any file.
    max_unpacked_mb: PositiveInt = 1024
    parse_seconds: PositiveFloat = Field(600, le=86_400)
    ocr: bool = False
    # The size to aim for. The encoder's own limit applies where it is lower.
    passage_tokens: int = Field(220, ge=16)
    # The most that a passage repeats from the one before, when a paragraph has to be split.
    # Never more than half a passage.
    overlap_tokens: NonNegativeInt = 48
