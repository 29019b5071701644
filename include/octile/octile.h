#pragma once

// The whole public interface.

#include "octile/control.h"
#include "octile/error.h"
#include "octile/inputs.h"
#include "octile/option_table.h"
#include "octile/options.h"
#include "octile/plan.h"
#include "octile/quantize.h"
#include "octile/report.h"
#include "octile/signature.h"
#include "octile/tensor.h"
