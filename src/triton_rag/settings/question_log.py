from pydantic import Field

from triton_rag.settings.table import SettingsTable


class QuestionLogSettings(SettingsTable):
    # Whether to keep every question with its answer. Ratings and comments are kept either way.
    enabled: bool = False
    retention_days: float = Field(30, gt=0, le=36_500)

    @property
    def retention_seconds(self) -> float:
        return self.retention_days * 86_400
