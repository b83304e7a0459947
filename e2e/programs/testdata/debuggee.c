// Counts on a second thread, for a debugger to stop and meddle with.
#include <pthread.h>
#include <stdio.h>

static long total;

static void add(int n) { total += n; }

static void *count(void *unused) {
	for (int n = 1; n <= 10; n++) add(n);
	return unused;
}

int main(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, count, NULL);
	pthread_join(thread, NULL);
	printf("= total %ld\n", total);
}
