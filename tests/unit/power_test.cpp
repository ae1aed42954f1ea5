#include "platform/power.h"

#include <parapipe/error.h>

#include "made_up_root.h"

namespace parapipe {
namespace {

class PowerTest : public MadeUpRoot {
 protected:
  void add_zone(const std::string& zone, const std::string& name, const std::string& microjoules) {
    put("sys/class/powercap/" + zone + "/name", name);
    put("sys/class/powercap/" + zone + "/energy_uj", microjoules);
    put("sys/class/powercap/" + zone + "/max_energy_range_uj", "262143000000");
  }

  void add_rail(int channel, const std::string& label, int millivolts, int milliamps) {
    const std::string chip = "sys/class/hwmon/hwmon1/";
    const std::string number = std::to_string(channel);
    put(chip + "name", "ina3221");
    put(chip + "in" + number + "_label", label);
    put(chip + "in" + number + "_input", std::to_string(millivolts));
    put(chip + "curr" + number + "_input", std::to_string(milliamps));
  }
};

TEST_F(PowerTest, PowercapCountsEachPackageOnceAndThroughAWrap) {
  add_zone("intel-rapl:0", "package-0", "262140000000");
  add_zone("intel-rapl:0:0", "core", "0");
  add_zone("intel-rapl-mmio:0", "package-0", "0");
  const PowerSensor sensor = find_power_sensor(root()).value();
  EXPECT_EQ(sensor.name, "powercap (package-0)");
  add_zone("intel-rapl:0", "package-0", "4000000");
  EXPECT_DOUBLE_EQ(sensor.read(1), 7);
  EXPECT_DOUBLE_EQ(sensor.read(1), 0);
}

TEST_F(PowerTest, RailsAreAddedUnlessOneFeedsTheWholeBoard) {
  add_rail(1, "VDD_GPU_SOC", 20000, 150);
  add_rail(2, "VDD_CPU_CV", 20000, 100);
  add_rail(4, "sum of shunt voltages", 2000, 250);
  EXPECT_DOUBLE_EQ(find_power_sensor(root())->read(2), 10);
  add_rail(3, "VDD_IN", 5000, 1500);
  EXPECT_DOUBLE_EQ(find_power_sensor(root())->read(2), 15);
}

TEST_F(PowerTest, APowerMonitorCountsAndAGraphicsCardDoesNot) {
  put("sys/class/hwmon/hwmon0/name", "amdgpu");
  put("sys/class/hwmon/hwmon0/power1_input", "3500000");
  EXPECT_FALSE(find_power_sensor(root()));
  put("sys/class/hwmon/hwmon0/name", "ina226");
  EXPECT_NEAR(EnergyMeter(*find_power_sensor(root())).idle_watts(80), 3.5, 1e-9);
}

TEST_F(PowerTest, ABatteryCountsOnlyWhileItDischarges) {
  const std::string battery = "sys/class/power_supply/BAT0/";
  put(battery + "type", "Battery");
  put(battery + "status", "Charging");
  put(battery + "current_now", "-500000");
  put(battery + "voltage_now", "12000000");
  EXPECT_FALSE(find_power_sensor(root()));
  put(battery + "status", "Discharging");
  EXPECT_DOUBLE_EQ(find_power_sensor(root())->read(1), 6);
  put(battery + "power_now", "7250000");
  EXPECT_DOUBLE_EQ(find_power_sensor(root())->read(1), 7.25);
}

TEST_F(PowerTest, ACommandMayPrintOnceOrKeepPrinting) {
  EXPECT_DOUBLE_EQ(command_sensor("echo 2.5 W").read(2), 5);
  EXPECT_DOUBLE_EQ(command_sensor("echo watts; echo 4; exec sleep 600").read(2), 8);
  EXPECT_THROW(command_sensor("echo no meter"), InputError);
}

TEST_F(PowerTest, AnErrorInTheWorkEndsTheMeasurement) {
  EnergyMeter meter(command_sensor("echo 1"));
  EXPECT_THROW(meter.mean_watts([] { throw RunError("failed"); }), RunError);
}

}  // namespace
}  // namespace parapipe
