from tools import quantize

quantize()
