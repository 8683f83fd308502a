"""The names of the months, as they occur in directory names."""

# ruff: noqa: RUF001

import unicodedata

# English, Spanish, Portuguese, French, German, Indonesian, Italian, Dutch, Swahili, Malay,
# Afrikaans, Swedish, Norwegian, Danish, Polish, Czech, Romanian, Hungarian, Turkish, Russian,
# Ukrainian and Greek. A name belongs here only if it denotes the same month in all of them.
_MONTH_NAMES = (
    "january enero janeiro janvier januar januari jan ene gennaio gen januarie stycznia styczeń "
    "ledna leden ianuarie január ocak января январь янв січня січень ιανουαρίου ιανουάριος",
    "february febrero fevereiro février fevrier februar februari feb fev fév févr febbraio "
    "februarie lutego luty února únor február şubat февраля февраль фев лютого лютий "
    "φεβρουαρίου φεβρουάριος",
    "march marzo março marco mars märz maret mar mär mrz mrt maerz maart machi mac marts marca "
    "marzec března březen martie március mart марта март мар березня березень μαρτίου μάρτιος",
    "april abril avril apr abr avr aprile aprili kwietnia kwiecień dubna duben aprilie április "
    "nisan апреля апрель апр квітня квітень απριλίου απρίλιος",
    "may mayo maio mai mei maggio mag maj maja května květen május mayıs мая май травня травень "
    "μαΐου μάιος",
    "june junio junho juin juni jun giugno giu junie czerwca czerwiec června červen iunie "
    "június haziran июня июнь июн червня червень ιουνίου ιούνιος",
    "july julio julho juillet juli jul juil luglio lug julai julie lipca lipiec července "
    "červenec iulie július temmuz июля июль июл липня липень ιουλίου ιούλιος",
    "august agosto août aout agustus aug ago aoû aou agu augustus agosti ogos augusti sierpnia "
    "sierpień srpna srpen augusztus ağustos августа август авг серпня серпень αυγούστου "
    "αύγουστος",
    "september septiembre setembro septembre sept sep set setiembre settembre septemba września "
    "wrzesień září septembrie szeptember eylül сентября сентябрь сен вересня вересень "
    "σεπτεμβρίου σεπτέμβριος",
    "october octubre outubro octobre oktober oct out okt ottobre ott oktoba października "
    "październik října říjen octombrie október ekim октября октябрь окт жовтня жовтень "
    "οκτωβρίου οκτώβριος",
    "november noviembre novembro novembre nov novemba listopada listopad listopadu noiembrie "
    "kasım ноября ноябрь ноя листопада листопад νοεμβρίου νοέμβριος",
    "december diciembre dezembro décembre decembre dezember desember dec dic dez déc des "
    "dicembre desemba disember grudnia grudzień prosince prosinec decembrie aralık декабря "
    "декабрь дек грудня грудень δεκεμβρίου δεκέμβριος",
)
# Keyed by lowercase name. Some file systems store accents in decomposed form.
MONTH_NUMBERS = {
    unicodedata.normalize(form, name): number
    for number, names in enumerate(_MONTH_NAMES, start=1)
    for name in names.split()
    for form in ("NFC", "NFD")
}
