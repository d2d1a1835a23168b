"""A controller's arithmetic: a cPLG's tick, and then the law.

    reference ← the setpoint, through two lags that each close `pace` of their gap a tick
    move = gain [s; reference; last actions; 1]
    command = the point within the limits that is nearest to last + move, in the cost-to-go

layout      where the law and a loop's state lie
law         one command from one state
loop        a tick with its modes and its watchdog, a forecast, and a rehearsal
"""
