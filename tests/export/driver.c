/* Gives ctypes one interface, in double, to any export that is named plg. */
#include "plg.h"

enum { P = PLG_OBSERVATIONS, L = PLG_ACTIONS, LONGEST = 1000 };

static plg_state s;

static const plg_value *narrow(const double *from, int count, plg_value *to)
{
    for (int i = 0; i < count; i++) to[i] = (plg_value)from[i];
    return to;
}

void init(void) { plg_init(&s); }
int settled(void) { return s.settled; }
int value_size(void) { return sizeof(plg_value); }
#ifdef FLOAT
int coarse(void) { return s.coarse; }
#endif

void forecast(int horizon, const double *plan, double *mean, double *std)
{
    static plg_value means[LONGEST * P], stds[LONGEST * P];
#ifdef CONTROLLER
    (void)plan;
    plg_forecast(&s, horizon, means, stds);
#else
    static plg_value planned[LONGEST * L + 1];
    plg_forecast(&s, horizon, plan ? narrow(plan, horizon * L, planned) : 0, means, stds);
#endif
    for (int i = 0; i < horizon * P; i++) mean[i] = means[i], std[i] = stds[i];
}

void run(int ticks, int horizon, const double *y, const double *u, double *mean, double *std,
    double *score, double *command)
{
    plg_value sample[P], action[L + 1];
    for (int t = 0; t < ticks; t++) {
        score[t] = plg_step(&s, narrow(y + t * P, P, sample), narrow(u + t * L, L, action));
        forecast(horizon, 0, mean + t * horizon * P, std + t * horizon * P);
#ifdef CONTROLLER
        for (int k = 0; k < L; k++) command[t * L + k] = s.command[k];
#else
        (void)command;
#endif
    }
}

#ifdef CONTROLLER
static plg_value given[P + L];
void reset(void) { plg_reset(&s); }
int fault(void) { return s.fault; }
int set_mode(int mode) { return plg_set_mode(&s, (plg_mode)mode); }
int set_setpoint(const double *values) { return plg_set_setpoint(&s, narrow(values, P, given)); }
int hold(const double *values) { return plg_hold(&s, narrow(values, L, given)); }
#endif
