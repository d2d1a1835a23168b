/* An exported controller in its 1 ms loop, for docs/guides/firmware.md.
 * The first three functions simulate the motor of motor.py. On a board, they are your drivers. */
#include <math.h>
#include <stdio.h>

#include "motor.h"

static float drive, speed, volts;
static int ms;

/* The encoder fails at 1,000 ms. */
static float read_rpm(void) { return ms < 1000 ? speed : NAN; }

static void set_volts(float value) { volts = value; }

/* A brake comes on at 500 ms. */
static void wait_for_tick(void)
{
    drive += (250.0f * volts - drive) / 4;
    speed = fmaxf(speed + (drive - (ms < 500 ? 0.0f : 400.0f) - speed) / 50, 0.0f);
    ms++;
}

static motor_state loop;

static void every_tick(void)
{
    motor_value y[MOTOR_OBSERVATIONS] = {read_rpm()};
    motor_value u[MOTOR_ACTIONS] = {loop.command[0]}; /* from the last tick; at first, safe */
    set_volts(u[0]);
    motor_step(&loop, y, u);
}

int main(void)
{
    motor_init(&loop);
    while (ms < 1250) {
        every_tick();
        wait_for_tick();
        if (ms % 250 == 0)
            printf("%4d ms  %4.0f rpm  %4.1f V%s\n", ms, speed, volts, loop.fault ? "  fault" : "");
    }
    return 0;
}
