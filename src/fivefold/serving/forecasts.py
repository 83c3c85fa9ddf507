"""Answers HTTP requests with a forecaster."""

from typing import Any

from fivefold.errors import InputError
from fivefold.forecasting.forecaster import Forecaster
from fivefold.series.prediction_bands import DEFAULT_COVERAGE
from fivefold.serving.answers import Answerer, RowDicts, check_row_list, is_valid_cell
from fivefold.serving.limits import check_request_size


class ForecastAnswerer(Answerer):
    """Answers requests for forecasts. Each row names a series and a future time, with any columns
    that are known in advance. A row with no time asks for every step ahead."""

    def __init__(self, forecaster: Forecaster, related: Any = None, at: Any = None) -> None:
        if related or at:
            raise InputError("A forecaster takes no related tables.")
        self.forecaster, self.title = forecaster, f"Forecast {forecaster._summary.target}"
        self.input_columns = forecaster._source.future_table_column_specs(forecaster._history)
        self.option_schemas = {
            "history": {"type": "array", "items": {"type": "object"}},
            "level": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        }

    def warm_up(self) -> dict[str, Any]:
        return self.forecaster._warm_up_forecast().row(0, named=True)

    def answer_rows(self, rows: RowDicts, **options: Any) -> tuple[RowDicts, RowDicts]:
        history = options.get("history")
        for name, own in (("rows", rows), ("history", [] if history is None else history)):
            check_row_list(name, own)
            check_request_size("cells", len(own) * len({key for row in own for key in row}))
            if not all(is_valid_cell(cell, False) for row in own for cell in row.values()):
                raise InputError(f'A cell of "{name}" holds a list or an object.')
        source = self.forecaster._source
        if rows and any(rows[0].get(name) is None for name in source.reader.time):
            check_request_size("rows", len(rows) * self.forecaster._summary.horizon)
        frame, which = self.forecaster._predict_for_server(
            rows, history, options.get("level", DEFAULT_COVERAGE)
        )
        return [rows[k] if rows else {} for k in which], frame.to_dicts()
