"""An editor for camera timestamps, which have no time zone."""

from datetime import datetime

from PySide6.QtCore import QDateTime, QTimeZone
from PySide6.QtWidgets import QDateTimeEdit

from app.domain.survey import from_epoch_seconds, to_epoch_seconds


class TimestampEdit(QDateTimeEdit):
    def __init__(self, timestamp: datetime) -> None:
        super().__init__(displayFormat="yyyy-MM-dd HH:mm:ss", calendarPopup=True)
        # In the local time zone, a daylight saving transition would shift a value by an hour.
        self.setTimeZone(QTimeZone.utc())
        self.set_timestamp(timestamp)

    def get_timestamp(self) -> datetime:
        return from_epoch_seconds(self.dateTime().toSecsSinceEpoch())

    def set_timestamp(self, timestamp: datetime) -> None:
        self.setDateTime(QDateTime.fromSecsSinceEpoch(to_epoch_seconds(timestamp), QTimeZone.utc()))
