"""Runs x86-64 instructions that Python has no call for."""

import ctypes
import mmap

pages = []


def function(code, *arguments):
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(bytes.fromhex(code))
    pages.append(page)
    return ctypes.CFUNCTYPE(ctypes.c_uint64, *arguments)(ctypes.addressof(ctypes.c_char.from_buffer(page)))


# push rbx; eax, ecx = 7, 0; cpuid; rax = rdx << 32 | rbx; pop rbx; ret
features = function("53 b807000000 31c9 0fa2 48c1e220 488d041a 5b c3")
write_gs = function("f3480faedf c3", ctypes.c_uint64)  # wrgsbase rdi; ret
read_gs = function("f3480faec8 c3")  # rdgsbase rax; ret
