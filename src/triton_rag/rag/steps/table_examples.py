"""Shows the LLM how a question becomes a table query."""

from collections.abc import Sequence
from typing import NamedTuple

from triton_rag.documents.model import Column


class ShownTable(NamedTuple):
    title: str
    rows: int
    columns: Sequence[Column]
    # Columns and cells that the question may name.
    named: Sequence[tuple[str, str]] = ()


_RENTALS = ShownTable(
    "car-rentals.csv",
    812,
    [
        Column("Rental No", "text", ("R-101", "R-102", "R-103"), 812),
        Column("Customer", "text", ("Adler Ltd", "Brio", "Cato & Sons"), 140),
        Column("Vehicle", "text", ("Van", "Car", "Truck"), 3),
        Column("Depot", "text", ("Bergen Harbour", "Turku Airport", "Oslo Centre"), 14),
        Column("Days", "number", ("1", "30"), 50),
        Column("Fee", "number", ("40", "5200"), 50),
        Column("Start", "date", ("2021-01-04", "2024-12-20"), 600),
        Column("Insured", "text", ("Y", "N"), 2),
    ],
)
_SCHOOLS = ShownTable(
    "county-schools.xlsx",
    96,
    [
        Column("School", "text", ("Ash Grove", "County High", "Elm Park"), 96),
        Column("Kind", "text", ("Primary", "Secondary"), 2),
        Column("Town", "text", ("Ely", "March", "Soham"), 11),
        Column("Teachers", "number", ("3", "120"), 50),
        Column("Enrol 2022", "number", ("45", "1850"), 50),
        Column("Enrol 2023", "number", ("41", "1900"), 50),
        Column("Pass rate", "number", ("0.31", "0.99"), 50),
        Column("Boarding", "number", ("0", "1"), 50),
    ],
)
_CLINICS = ShownTable(
    "clinic_visits.csv",
    540,
    [
        Column("yr", "number", ("2015", "2023"), 50),
        Column("clinic", "text", ("Northgate", "Quay Street", "Riverside"), 12),
        Column("st", "text", ("OH", "PA", "WV", "KY"), 4),
        Column("sex", "text", ("F", "M"), 2),
        Column("n_visits", "number", ("12", "9400"), 50),
        Column("wait_min", "number", ("4.5", "88"), 50),
        Column("cost_usd", "number", ("900", "410000"), 50),
    ],
)
# For each table: a question, its plan and its query.
EXAMPLES = [
    (
        _RENTALS,
        [
            (
                "How many vans went out from Turku?",
                "Each row is a rental, so count rows. Conditions: vehicle, depot.",
                "SELECT COUNT(*) FROM t WHERE vehicle = 'Van' AND depot = 'Turku Airport'",
            ),
            (
                "what did brio pay us in march 2023",
                "Add up fee. Conditions: customer, start.",
                "SELECT SUM(fee) FROM t WHERE customer = 'Brio' AND start = '2023-03'",
            ),
            (
                "Which depot has the most uninsured rentals?",
                "A depot has many rows, so count the rows of each. Conditions: insured.",
                "SELECT depot FROM t WHERE insured = 'N' GROUP BY depot ORDER BY COUNT(*) DESC LIMIT 1",
            ),
            (
                "Who had the priciest truck rental?",
                "Find one row, by fee. Conditions: vehicle.",
                "SELECT customer FROM t WHERE vehicle = 'Truck' ORDER BY fee DESC LIMIT 1",
            ),
            (
                "Which three customers brought in the most money?",
                "A customer has many rows, so add up the fee of each. Conditions: none.",
                "SELECT customer FROM t GROUP BY customer ORDER BY SUM(fee) DESC LIMIT 3",
            ),
            (
                "What is the average mileage of the cars?",
                "No column holds mileage. Conditions: vehicle.",
                "SELECT AVG(mileage) FROM t WHERE vehicle = 'Car'",
            ),
            (
                "How many different customers rented for 20 days or more in 2022?",
                "Count the values of customer. Conditions: days, start.",
                "SELECT COUNT(DISTINCT customer) FROM t WHERE days >= 20 AND YEAR(start) = 2022",
            ),
            (
                "Did Brio rent more trucks than Adler?",
                "Count the rows of each of the two. Conditions: vehicle, customer.",
                "SELECT customer, COUNT(*) FROM t WHERE vehicle = 'Truck' "
                "AND customer IN ('Brio', 'Adler Ltd') GROUP BY customer",
            ),
            (
                "What share of the van rentals were insured?",
                "A percentage of rows. Conditions: vehicle, insured.",
                "SELECT PERCENT(*) FROM t WHERE vehicle = 'Van' AND insured = 'Y'",
            ),
        ],
    ),
    (
        _SCHOOLS,
        [
            (
                "How many pupils did the county's schools have in 2023?",
                "Pupils are in enrol_2023, so add it up. Conditions: none.",
                "SELECT SUM(enrol_2023) FROM t",
            ),
            (
                "Which boarding school has the worst results?",
                "Find one row, by pass_rate. Conditions: boarding.",
                "SELECT school FROM t WHERE boarding = 1 ORDER BY pass_rate ASC LIMIT 1",
            ),
            (
                "List the schools outside Ely where over 90% pass.",
                "List rows. Conditions: town, pass_rate.",
                "SELECT school FROM t WHERE town != 'Ely' AND pass_rate > 0.9",
            ),
            (
                "How many schools have a swimming pool?",
                "Each row is a school, so count rows. No column holds pools.",
                "SELECT COUNT(*) FROM t WHERE swimming_pool = 1",
            ),
            (
                "Give the median staff size for each kind of school.",
                "The median of teachers, for each kind. Conditions: none.",
                "SELECT kind, MEDIAN(teachers) FROM t GROUP BY kind",
            ),
            (
                "How many schools in Soham or March have no pass rate on record?",
                "Each row is a school, so count rows. Conditions: town, pass_rate.",
                "SELECT COUNT(*) FROM t WHERE town IN ('Soham', 'March') AND pass_rate IS NULL",
            ),
        ],
    ),
    (
        _CLINICS,
        [
            (
                "How many times did women visit the Ohio clinics from 2018 to 2020?",
                "Visits are in n_visits, so add it up. Conditions: sex, st, yr.",
                "SELECT SUM(n_visits) FROM t WHERE sex = 'F' AND st = 'OH' AND yr BETWEEN 2018 AND 2020",
            ),
            (
                "On average, where do patients wait the least?",
                "A clinic has many rows, so average the wait_min of each. Conditions: none.",
                "SELECT clinic FROM t GROUP BY clinic ORDER BY AVG(wait_min) ASC LIMIT 1",
            ),
            (
                "What is the longest wait recorded at Riverside?",
                "The highest wait_min. Conditions: clinic.",
                "SELECT MAX(wait_min) FROM t WHERE clinic = 'Riverside'",
            ),
            (
                "How many records in the clinic data show spending above $100k?",
                "Count rows. Conditions: cost_usd.",
                "SELECT COUNT(*) FROM t WHERE cost_usd > 100000",
            ),
        ],
    ),
]
