#pragma once

// The whole public interface.

#include "octile/compare.h"
#include "octile/control.h"
#include "octile/error.h"
#include "octile/evaluate.h"
#include "octile/folder.h"
#include "octile/html.h"
#include "octile/inputs.h"
#include "octile/inspect.h"
#include "octile/kv_scales.h"
#include "octile/option_table.h"
#include "octile/options.h"
#include "octile/plan.h"
#include "octile/plan_file.h"
#include "octile/quantize.h"
#include "octile/report.h"
#include "octile/run_files.h"
#include "octile/signature.h"
#include "octile/statistics.h"
#include "octile/tensor.h"
