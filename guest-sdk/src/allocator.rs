//! dlmalloc, fed from an arena inside the initial memory before it grows that memory.
//! `memory.grow` makes the server change page protections, which stalls its other threads.

#![allow(unsafe_code, reason = "an allocator deals in raw memory")]

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32::memory_grow;
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use dlmalloc::Dlmalloc;

#[cfg(target_feature = "atomics")]
compile_error!("Tidegate modules have one thread: build without the `atomics` feature");

const WASM_PAGE: usize = 64 * 1024;

/// Enough for most units. More would lengthen the server's search for dirty pages after each one.
const ARENA_SIZE: usize = 4 * WASM_PAGE;

/// dlmalloc writes a footer at the end of what it is given, and joins adjacent pieces. Giving it the
/// arena in small pieces keeps that footer on a page that the unit dirties anyway.
const PIECE: usize = 1024;

#[repr(align(16))]
struct Arena(#[expect(dead_code, reason = "reached only through pointers")] [u8; ARENA_SIZE]);

static mut ARENA: MaybeUninit<Arena> = MaybeUninit::uninit();

struct Source {
    arena_used: Cell<usize>,
}

// SAFETY: each piece of the arena and each grown page is handed out once, and nothing else uses them.
unsafe impl dlmalloc::Allocator for Source {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let used = self.arena_used.get();
        if size <= ARENA_SIZE - used {
            self.arena_used.set(used + size);
            return ((&raw mut ARENA).cast::<u8>().wrapping_add(used), size, 0);
        }
        let pages = size.max(ARENA_SIZE).div_ceil(WASM_PAGE);
        match memory_grow(0, pages) {
            usize::MAX => (null_mut(), 0, 0),
            // A piece may not end at 4 GiB, where its end would wrap to the null pointer.
            first if first + pages > usize::MAX / WASM_PAGE => (null_mut(), 0, 0),
            first => ((first * WASM_PAGE) as *mut u8, pages * WASM_PAGE, 0),
        }
    }

    // Wasm memory cannot shrink, so dlmalloc keeps what is freed and uses it again.
    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        false
    }

    fn page_size(&self) -> usize {
        PIECE
    }
}

struct Heap(UnsafeCell<Dlmalloc<Source>>);

// SAFETY: without `atomics` there is only one thread.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = {
    let mut heap = Dlmalloc::new_with_allocator(Source { arena_used: Cell::new(0) });
    assert!(heap.set_granularity(PIECE));
    Heap(UnsafeCell::new(heap))
};

// SAFETY: dlmalloc keeps the contract of `GlobalAlloc`. There is one thread and `Source` never
// allocates, so each method has the only reference to the heap.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { (*self.0.get()).malloc(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above; the caller vouches that this heap gave `block` for `layout`.
        unsafe { (*self.0.get()).free(block, layout.size(), layout.align()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as for `dealloc`.
        unsafe { (*self.0.get()).realloc(block, layout.size(), layout.align(), new_size) }
    }
}
