// The whole of the public API.
#pragma once

#include <parapipe/commands.h>
#include <parapipe/deployment.h>
#include <parapipe/device.h>
#include <parapipe/error.h>
#include <parapipe/interrupt.h>
#include <parapipe/picture.h>
#include <parapipe/runner.h>
#include <parapipe/stats.h>
#include <parapipe/tensor.h>
#include <parapipe/tune.h>
