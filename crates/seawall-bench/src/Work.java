import io.camunda.client.CamundaClient;
import java.net.URI;

/** Completes jobs with the official client's worker, 32 at once, until it is killed. */
public class Work {
    public static void main(String[] arguments) throws InterruptedException {
        CamundaClient client = CamundaClient.newClientBuilder().restAddress(URI.create(arguments[0])).preferRestOverGrpc(true)
                .applyEnvironmentVariableOverrides(false).numJobWorkerExecutionThreads(32).build();
        client.newWorker().jobType("work").handler((jobs, job) -> jobs.newCompleteCommand(job).send().join()).maxJobsActive(32).open();
        Thread.sleep(Long.MAX_VALUE);
    }
}
