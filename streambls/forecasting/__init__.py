"""The compiled parts of the forecasters. A series is one row of floats, and a lone series a bank of one."""
