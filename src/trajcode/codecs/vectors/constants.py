"""The constants of the vectors format, which docs/format-vectors.md explains. None may change."""

#: The kinds of feature. The first three are coded in the pages, and the others are known before.
BINARY, LATTICE, DIGITS, PACKED, READ, INDICATOR = 0, 1, 2, 3, 4, 5

#: What a feature leaves behind in each step. Terms may name the first three.
VALUE, MISS, TREND, BITS, HIT = 0, 1, 2, 3, 4
#: A term may look at this step and the two before it.
LAGS = 3
#: A step is the first since a restart, the second, or a later one.
AGES = 3

MAX_FEATURES = 1 << 14
MAX_FEATURES_AN_ITEM = 16
MAX_TERMS = 255
MAX_TABLES = 1 << 16
MAX_PARAMETER_BYTES = 1 << 24
MAX_FACTORS = 3
MAX_PAGE_ROWS = 1 << 12
MAX_DIGITS = 12
MAX_POWER_OF_TEN = 22
MAX_TICK = 2.0**50

# Values and weights stay in these ranges, so that no product is ever infinite or denormal.
LEAST_VALUE, VALUE_BOUND = 2.0**-126, 2.0**128
MAX_WEIGHT_EXPONENT = 400
MAX_LEVEL = 200
MAX_MISS = 32.0
MAX_SIZE = 64.0
#: An exact prediction counts as missing by so many octaves less than a place.
EXACT_MISS = 2.0
TREND_RATE = 0.25
#: Places are evenly spaced up to so many octaves above the expected miss.
EVEN_OCTAVES = 4

#: The symbols. Those from `DISTANCE` on tell the size of a distance, in half octaves.
EXACT, REPEAT, FIRST_COMMON, SECOND_COMMON, ESCAPE, DISTANCE = 0, 1, 2, 3, 4, 5
DISTANCE_CODES = 128
SYMBOLS = 133

#: A context is a situation and a grade. Situations 0 to 3 are the hits of the feature's cue.
CLAMPED, RESTARTED = 4, 5
GRADES = 10
CONTEXTS = 60

STATE_BITS = 10
STATES = 1024
STATE_STRIDE = 643
