"""Names as papers print them."""

from dataclasses import replace

from varicast.reporting.table import Cell, Table

_MODELS = """
    Autoformer ARIMA Chronos Crossformer CycleNet DeepTime DLinear ETS FEDformer FiLM Flashformer
    Flowformer iFlashformer iFlowformer iInformer Informer iReformer iTransformer JTFT LightGBM LSTM
    Naive OLinear PatchTST Reformer RLinear SCINet SOFTS Stationary TCN Theta TiDE TimeMixer
    TimesNet TimeXer TQNet Transformer TSMixer TDR FDR JTFR
"""
_DATASETS = """
    ECL ETTh1 ETTh2 ETTm1 ETTm2 Exchange ILI Jena PEMS03 PEMS04 PEMS07 PEMS08 Solar Traffic Weather
"""
_PROPER = {name.lower(): name for name in (_MODELS + _DATASETS).split()} | {
    "ci_transformer": "CI-Transformer",
    "cyclenet_linear": "CycleNet (linear)",
    "nhits": "N-HiTS",
    "tslib": "TSLib model",
    "itransformer_plus": "iTransformer+",
    "avg": "Avg",
    "los_loop": "Los-loop",
    "query_transformer": "Query Transformer",
    "seasonal_naive": "Seasonal naive",
    "tide_linear": "TiDE (linear)",
    **{f"epf_{market.lower()}": f"EPF {market}" for market in ("NP", "PJM", "BE", "FR", "DE")},
    **{f"{name.lower()}_jtft": f"{name} (70/10/20)" for name in ("PEMS04", "PEMS08")},
    **{
        f"{name.lower()}_authors": f"{name} (authors)"
        for name in ("DLinear", "PatchTST", "TSMixer")
    },
}
_HEADINGS = {"pred_len": "Horizon", "seq_len": "Look-back"} | {
    name: name.capitalize()
    for name in ("dataset", "model", "options", "average rank", "win rate", "skill", "rows")
}


def proper_name(label: str) -> str:
    """A model's or dataset's name in print. Users' own names stay as they are."""
    return " ".join(_PROPER.get(word, word) for word in label.split(" "))


def in_print(table: Table) -> Table:
    """The table with proper names in its title, headings and labels."""

    def renamed(row: list[Cell]) -> list[Cell]:
        labels = [replace(cell, text=proper_name(cell.text)) for cell in row[: table.labels]]
        return labels + row[table.labels :]

    return replace(
        table,
        title=proper_name(table.title),
        header=[(proper_name(group), _HEADINGS.get(name, name)) for group, name in table.header],
        sections=[list(map(renamed, section)) for section in table.sections],
    )


def metric_name(metric: str) -> str:
    if metric.startswith("original_"):
        return f"{metric_name(metric.removeprefix('original_'))} (own units)"
    return {"smape": "sMAPE", "pinball": "Pinball"}.get(metric, metric.upper())
