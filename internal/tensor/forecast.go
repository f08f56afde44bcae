package tensor

// Forecast says how a table becomes series, and they become windows.
type Forecast struct {
	// Horizon is the number of steps to forecast, and Context the most steps before them that a forecast reads.
	Horizon int `json:"horizon"`
	Context int `json:"context"`
	// Series names the columns that tell the series apart.
	Series []string `json:"series,omitempty"`
	// Time is the column of dates, which has the Part Trend, or of numbers.
	Time     Column   `json:"time"`
	Calendar Calendar `json:"calendar"`
	// Seasons are counted in steps, the shortest first. That one is the naive forecast's, and is 1 if there is none.
	Seasons []int `json:"seasons"`
	// Cycles are the lengths, in the time's unit, of those whose phase the model is told.
	Cycles []float64 `json:"cycles,omitempty"`
	// Covariates are the other columns. Known names those whose future values came with the training data.
	Covariates []Column `json:"covariates,omitempty"`
	Known      []string `json:"known,omitempty"`
	// End is the step after the last that training saw.
	End int `json:"end"`
}

// Calendar numbers the steps of time. A time is in seconds from 1970, or is a plain number.
type Calendar struct {
	// Origin is the time of step 0, and Every the time from one step to the next.
	Origin float64 `json:"origin"`
	Every  float64 `json:"every"`
	// Months, if not 0, is the step instead. MonthEnd puts each on the last day of its month.
	Months   int  `json:"months,omitempty"`
	MonthEnd bool `json:"month_end,omitempty"`
	// Open lists the steps of a week, from Origin, that count, such as business days. If it is nil, all do.
	Open []int `json:"open,omitempty"`
	// Instants counts time as it passes, and not by the clock.
	Instants bool `json:"instants,omitempty"`
}

// The fields of a forecast's window, besides its label, which has a value for each step of the horizon.
const (
	// PastField is a vector of what came before the horizon, scaled by the window's own values.
	PastField = "past"
	// AheadField has a row for each step of the horizon. It starts with Guides simple forecasts, as distances from the base in units.
	AheadField = "ahead"
	// BaseField and NaiveField are the forecast that a model corrects, and the seasonal naive one.
	BaseField  = "base"
	NaiveField = "naive"
	// ObservedField is 1 where the label has a value.
	ObservedField = "observed"
	// ScaleField has the window's unit, the divisor of its MASE, and the least that a forecast may be.
	ScaleField = "scale"

	Guides = 8
)
