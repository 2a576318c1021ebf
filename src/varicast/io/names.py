"""What a column's name says about its role, in the usual languages."""

import re
import unicodedata
from functools import lru_cache

_WORDS = {
    "date": "date dates datum fecha data dt dato ds datestamp дата 日期 日付 날짜",
    "time": "time timestamp datetime ts epoch unix unixtime zeit uhrzeit temps tiempo tempo tijd "
    "zeitstempel время 时间",
    "step": "t d step timestep tick cycle elapsed timeidx timeindex",
    "period": "period periode periodo timeperiod settlementperiod interval",
    "year": "year yr yyyy yy fy jahr annee an ano anno jaar rok ar vuosi год 年",
    "half": "half halfyear semester semestre halbjahr",
    "quarter": "quarter qtr quartal trimestre kwartaal",
    "month": "month mon mo mnth mm monat mois mes mese maand месяц 月",
    "week": "week wk ww woche kw kalenderwoche semaine semana settimana yearweek yearwk неделя 周",
    "day": "day dd dy tag jour dia giorno dag день 日",
    "doy": "doy dayofyear yday julianday",
    "hour": "hour hr hh he stunde heure hora ora uur час",
    "minute": "minute min mi",
    "second": "second sec seconds secs",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_QUALIFIERS = re.compile(
    r"^(iso|mmwr|epi|fiscal|calendar|cal|report|obs|elapsed)(?=.)"
    r"|(?<=.)(no|nr|num|number|id|key|idx|index|name|ending|beginning|of(year|month|day))$"
)
_ENTITIES = (
    "series|sensor|station|site|device|meter|symbol|ticker|store|shop|item|sku|product|article"
    "|dept|department|brand|customer|client|account|country|region|state|province|city|location"
    "|zone|unit|machine|asset|warehouse|branch|plant|entity|family|filiale|artikel|tienda|magasin"
)
_ID = re.compile(rf"(({_ENTITIES}) ?)+(no|nr|nbr|num|number|code|name|key)?|(.* )?id|id .*")
_COUNTER = re.compile(r"|no|nr|n|i|t|id|idx|index|instant|step|time|(row|record|obs|unnamed).*")


def _words(name: str) -> list[str]:
    """Lower case, without accents or a unit in brackets."""
    text = re.sub(r"[(\[].*", "", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    letters = (c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", "".join(letters)).casefold())


@lru_cache(maxsize=4096)
def time_role(name: str) -> str | None:
    """The kind of time that the whole name stands for: a key of `_WORDS`."""
    word = "".join(_words(name))
    return _ROLES.get(word) or _ROLES.get(_QUALIFIERS.sub("", word))


def mentions_time(name: str) -> bool:
    """Whether a word of the name is one for time, as in `OrderDate` or `time_s`."""
    return any(len(word) > 2 and word in _ROLES for word in _words(name))


def mentions_date(name: str) -> bool:
    calendar = ("date", "day", "week", "month", "quarter")
    words = _words(name)
    return any(_ROLES.get(w) in calendar or re.search("date|datum|day$", w) for w in words)


def is_id_name(name: str) -> bool:
    return _ID.fullmatch(" ".join(_words(name))) is not None


def is_counter_name(name: str) -> bool:
    return _COUNTER.fullmatch("".join(_words(name))) is not None


def natural_key(text: str) -> list[int | str]:
    """A sort key under which `item 2` comes before `item 10`."""
    parts = re.split(r"(\d{1,30})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
