from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from triton_rag.settings.section import Section


class DocumentSettings(Section):
    # Of a file, or of one record in a JSON Lines file.
    max_file_mb: PositiveInt = 512
    # Of the XML inside an Office file, and of the text extracted from any file.
    max_unpacked_mb: PositiveInt = 1024
    parse_seconds: PositiveFloat = Field(600, le=86_400)
    ocr: bool = False
    # The size to aim for. The encoder's own limit applies where it is lower.
    passage_tokens: int = Field(220, ge=16)
    # The most that a passage repeats from the one before, when a paragraph has to be split.
    overlap_tokens: NonNegativeInt = 48

    @model_validator(mode="after")
    def _passages_advance(self) -> Self:
        if "overlap_tokens" in self.model_fields_set and self.overlap_tokens >= self.passage_tokens:
            raise ValueError("overlap_tokens must be less than passage_tokens")
        return self
